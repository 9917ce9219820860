// One row: the tip under the pointer, and the pinned row with its true neighbours.

const TIP_GAP = 14; // in pixels; clears the pointer
const TIP_LIMITS = [12, 160]; // columns, and characters of each
const RINGS = [8, 5]; // radii round the pinned row and round its neighbours

const neighbors = data.n_neighbors ? unpack(data.neighbors) : NO_ROWS;
const titleColumn = columns.find((column) => column.isUnique) ?? columns[0];

function neighborsOf(row) {
  return [...neighbors.subarray(row * data.n_neighbors, (row + 1) * data.n_neighbors)].filter((other) => other >= 0);
}

const fact = (name, text, title = "") => [element("dt", { title }, name), element("dd", {}, text || "–")];

function showTip(row, { clientX, clientY }) {
  const tip = byId("tip");
  tip.hidden = row === null;
  if (tip.hidden) return;
  const listed = [...new Set([state.color ?? [], titleColumn ?? [], columns].flat())];
  const footer = element("p", {});
  tip.replaceChildren(footer);
  footer.before(...fact("row", String(row)));
  for (const column of listed.slice(0, TIP_LIMITS[0])) {
    footer.before(...fact(shortened(column.name, 40), shortened(column.text(row), TIP_LIMITS[1])));
  }
  const describe = () => {
    const [left, here] = [listed.length - (tip.querySelectorAll("dt").length - 1), rowsBeside(row).length];
    const parts = [here > 1 && `${counted(here)} rows lie here`, left && plural(left, "more column"), "Click to pin"];
    footer.textContent = parts.filter(Boolean).join(" · ");
  };
  Object.assign(tip.style, { left: 0, top: 0 });
  for (describe(); tip.offsetHeight > innerHeight && tip.children.length > 3; describe()) {
    for (const _ of ["dd", "dt"]) footer.previousSibling.remove();
  }
  const fitsRight = clientX + TIP_GAP + tip.offsetWidth <= innerWidth;
  tip.style.left = `${Math.max(0, fitsRight ? clientX + TIP_GAP : clientX - TIP_GAP - tip.offsetWidth)}px`;
  tip.style.top = `${Math.max(0, Math.min(clientY + TIP_GAP, innerHeight - tip.offsetHeight - 1))}px`;
}

const pinAt = (row) => (row === null ? pin(null) : pin(row, rowsBeside(row)));

function visit(row) {
  if (!isNaN(xs[row] + ys[row])) bringIntoView(row);
  pinAt(row);
}

function stepThroughPlace(step) {
  const { here, pinned } = state;
  if (here.length > 1) pin(here.at((here.indexOf(pinned) + step) % here.length), here);
}

// For each of the others, how many rows the map puts nearer to the row.
function mapRanks(row, others) {
  const squared = (other) => (xs[other] - xs[row]) ** 2 + (data.n_axes - 1) * (ys[other] - ys[row]) ** 2;
  const [limits, ranks] = [others.map(squared), others.map(() => 0)];
  const furthest = Math.max(...limits.filter(isFinite));
  for (let i = 0; i < placed.length; i++) {
    const distance = squared(placed[i]);
    if (distance < furthest) for (let j = 0; j < limits.length; j++) ranks[j] += distance < limits[j];
  }
  return ranks.map((rank, j) => (isFinite(limits[j]) ? Math.max(rank, 1) : null));
}

function neighborList(row) {
  const others = neighborsOf(row);
  if (!others.length) return [];
  const entries = mapRanks(row, others).map((rank, i) => {
    const label = shortened(titleColumn?.text(others[i]) ?? "", TIP_LIMITS[1]);
    return element(
      "button",
      { className: "entry", title: label, onclick: () => visit(others[i]) },
      ...(state.color ? [swatch(state.color, state.color.group(others[i]))] : []),
      element("span", { className: "label" }, titleColumn?.isUnique ? label : `row ${others[i]} ${label}`),
      element("span", { className: "count" }, rank ? counted(rank) : "no place"),
    );
  });
  return [
    element("h2", {}, `Its ${plural(others.length, "nearest row")} in the data`),
    element("p", {}, "The number is each one's rank by distance on the map. Where it is large, the map misleads."),
    element("div", { id: "neighbors" }, ...entries),
  ];
}

function showPinned() {
  const [{ pinned, here }, card] = [state, byId("pinned")];
  const focused = card.contains(document.activeElement) && (document.activeElement.id || "unpin");
  card.hidden = pinned === null;
  if (card.hidden) return focused && map.focus();
  const button = (id, title, sign, onclick) => element("button", { id, title, ariaLabel: title, onclick }, sign);
  const bar = (...children) => element("div", { className: "bar" }, ...children);
  const pager = bar(
    element("span", {}, `${counted(here.indexOf(pinned) + 1)} of ${counted(here.length)} here`),
    button("previous", "The previous row here", "‹", () => stepThroughPlace(-1)),
    button("next", "The next row here", "›", () => stepThroughPlace(1)),
    button("all-here", "Select all rows here", "All", () => select(here)),
  );
  card.replaceChildren(
    bar(element("h2", {}, `Row ${pinned}`), button("unpin", "Unpin", "×", () => pin(null))),
    ...(here.length > 1 ? [pager] : []),
    element("dl", {}, ...columns.flatMap((column) => fact(column.name, column.text(pinned), column.note ?? ""))),
    ...neighborList(pinned),
  );
  if (focused) byId(focused)?.focus();
  card.parentElement.scrollTop = 0;
}

function markPinned(context) {
  if (state.pinned === null) return;
  const [place, others] = [screenPlace(state.pinned), neighborsOf(state.pinned).map(screenPlace)];
  const ring = ([left, top], radius) => {
    context.moveTo(left + radius, top);
    context.arc(left, top, radius, 0, 2 * Math.PI);
  };
  context.beginPath();
  ring(place, RINGS[0]);
  for (const other of others) {
    context.moveTo(...place);
    context.lineTo(...other);
    ring(other, RINGS[1]);
  }
  for (const [strokeStyle, lineWidth] of [["white", 3], ["#1f2733", 1.2]]) {
    Object.assign(context, { strokeStyle, lineWidth }).stroke();
  }
}
