// The legend, whose entries hide and show their rows, and the names of the active filters.

const MOST_ENTRIES = 200; // the largest are listed, and the legend's own search finds the others
const SEARCHABLE = 20; // a shorter list is quicker to read than to search
const LONG_LABEL = 22; // a band with a longer label, such as two dates, gets two lines
const MOST_IN_CHIP = 3;

function swatch(column, group) {
  const made = element("span", { className: group && column.is_scale ? "swatch band" : "swatch" });
  const ends = group ? [(group - 1) * column.codesPerGroup + 1, group * column.codesPerGroup] : [0, 0];
  made.style.background = `linear-gradient(to top, ${ends.map((code) => column.color(code))})`;
  return made;
}

// The groups that have a row on the map, whatever the filters hide.
function usedGroups(column) {
  column.totals ??= column.groupCounts(placed);
  return (column.used ??= keep(column.totals.map((_, group) => group), (group) => column.totals[group]));
}

// The groups to list, missing values last, and how many more there are.
function listedGroups(column, counts) {
  const [used, query] = [usedGroups(column), folded(byId("category").value)];
  let groups = column.is_scale
    ? [...counts.keys()].slice(1).reverse()
    : keep(used, (group) => group && (!query || folded(column.groupLabel(group)).includes(query)));
  const more = Math.max(0, groups.length - MOST_ENTRIES);
  const byCount = more || (state.marked && !column.is_scale && groups.length > SEARCHABLE);
  if (byCount) groups = groups.sort((a, b) => counts[b] - counts[a]).slice(0, MOST_ENTRIES);
  return [used[0] ? groups : [...groups, 0], more];
}

function showLegend() {
  const column = state.color;
  if (!column) return;
  // An entry counts the rows that it would show, so the column's own filter is left out.
  const counts = column.groupCounts(passing(filters().filter((other) => other !== column)));
  const marked = state.marked && column.groupCounts(state.marked);
  const [groups, more] = listedGroups(column, marked ?? counts);
  const focused = document.activeElement.group;
  const entries = Array.from(groups, (group) => {
    const label = column.groupLabel(group);
    const onclick = (event) => {
      if (event.shiftKey) column.hidden.fill(1);
      column.hidden[group] ^= 1;
      findRows();
    };
    const className = column.is_scale && label.length > LONG_LABEL ? "entry long" : "entry";
    const count = (marked ? `${counted(marked[group])} of ` : "") + counted(counts[group]);
    const entry = element(
      "button",
      { onclick, className, group, title: label },
      swatch(column, group),
      element("span", { className: "label" }, label),
      element("span", { className: "count" }, count),
    );
    entry.setAttribute("aria-pressed", !column.hidden[group]);
    return entry;
  });
  byId("note").textContent = column.note ?? "";
  byId("category").hidden = column.is_scale || column.labels.length <= SEARCHABLE;
  byId("legend").replaceChildren(...entries);
  if (more) byId("legend").append(element("p", {}, `and ${counted(more)} more`));
  entries.find((entry) => entry.group === focused)?.focus();
}

function filterName(column) {
  const [off, on] = [1, 0].map((flag) => keep(usedGroups(column), (group) => column.hidden[group] === flag));
  const [word, groups] = on.length && on.length <= off.length ? ["only", on] : ["without", off];
  const labels = Array.from(groups.slice(0, MOST_IN_CHIP), (group) => shortened(column.groupLabel(group), 30));
  const more = groups.length > MOST_IN_CHIP ? ` and ${counted(groups.length - MOST_IN_CHIP)} more` : "";
  return `${column.name}: ${groups.length ? `${word} ${labels.join(", ")}${more}` : "all"}`;
}

function showChips() {
  const chip = (text, onclick) => element("button", { onclick, title: "Remove" }, `${text} ×`);
  const unfilter = (column) => () => {
    column.hidden.fill(0);
    findRows();
  };
  const chips = filters().map((column) => chip(filterName(column), unfilter(column)));
  if (state.selection.length) chips.push(chip("Selection", () => select(NO_ROWS)));
  byId("chips").replaceChildren(...chips);
}
