// The legend, whose entries hide and show their rows.

const MOST_ENTRIES = 200; // the largest are listed, and the search finds the others
const SEARCHABLE = 20; // a shorter list is quicker to read than to search
const LONG_LABEL = 22; // a band with a longer label, such as two dates, gets two lines

function groupLabel({ labels, is_scale, clipped }, group) {
  if (!group) return "missing";
  if (!is_scale) return labels[group - 1];
  const below = clipped[0] && group === 1;
  const above = clipped[1] && group === labels.length - 1;
  if (below && above) return "any value";
  if (below) return `below ${labels[group]}`;
  return above ? `${labels[group - 1]} and above` : `${labels[group - 1]} to ${labels[group]}`;
}

function swatch(column, group) {
  const made = element("span", { className: group && column.is_scale ? "swatch band" : "swatch" });
  const ends = [(group - 1) * column.codesPerGroup + 1, group * column.codesPerGroup];
  const colors = ends.map((code) => column.palette[column.shade(code)]);
  made.style.background = group ? `linear-gradient(to top, ${colors})` : data.missing_color;
  return made;
}

// The groups to list, missing values last, and how many more there are.
function listedGroups(column, query) {
  const { counts } = column;
  let groups = [...counts.keys()].slice(1);
  if (column.is_scale) groups.reverse();
  else groups = groups.filter((g) => counts[g] && groupLabel(column, g).toLowerCase().includes(query));
  const more = Math.max(0, groups.length - MOST_ENTRIES);
  if (more) groups = groups.sort((a, b) => counts[b] - counts[a]).slice(0, MOST_ENTRIES);
  return [counts[0] ? [...groups, 0] : groups, more];
}

function showLegend(column, onFilter) {
  const { hidden } = column;
  byId("search").hidden = column.is_scale || column.labels.length <= SEARCHABLE;
  const [groups, more] = listedGroups(column, byId("search").value.toLowerCase());
  const mark = () => groups.forEach((group, i) => entries[i].setAttribute("aria-pressed", !hidden[group]));
  const entries = groups.map((group) => {
    const label = groupLabel(column, group);
    const onclick = (event) => {
      if (event.shiftKey) hidden.fill(1);
      hidden[group] ^= 1;
      mark();
      onFilter();
    };
    const className = column.is_scale && label.length > LONG_LABEL ? "long" : "";
    return element(
      "button",
      { onclick, className, title: label },
      swatch(column, group),
      element("span", { className: "label" }, label),
      element("span", { className: "count" }, counted(column.counts[group])),
    );
  });
  mark();
  byId("legend").replaceChildren(...entries);
  if (more) byId("legend").append(element("p", {}, `and ${counted(more)} more`));
}
