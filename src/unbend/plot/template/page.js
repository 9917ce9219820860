// Ties the controls to the state, and redraws what each change touches.

function showStatus() {
  const { shown, selection, selected, query, marked } = state;
  const facts = [(shown.length < placed.length ? `${counted(shown.length)} of ` : "") + plural(placed.length, "point")];
  if (placed.length < xs.length) facts.push(`${counted(xs.length - placed.length)} without a place`);
  if (selection.length) facts.push(`${counted(selected.length)} selected`);
  if (query) facts.push(plural(marked.length, "match", "matches") + (selection.length ? " among them" : ""));
  byId("status").textContent = facts.join(" · ");
  byId("undo").hidden = !state.earlier.length;
  byId("download").disabled = !marked?.length;
}

function showScopes() {
  const hit = state.query ? columns.filter((column, i) => state.matches[i].length || column === state.scope) : [];
  const option = (column) => {
    const count = counted(state.matches[columns.indexOf(column)].length);
    return element("option", { column, selected: column === state.scope }, `in ${column.name} (${count})`);
  };
  byId("scope").replaceChildren(element("option", { column: null }, "in any column"), ...hit.map(option));
  byId("scope").hidden = !hit.length;
}

function drawMarks() {
  const [width, height] = [view.width, view.height].map((side) => Math.ceil(side * devicePixelRatio));
  const context = Object.assign(byId("marks"), { width, height }).getContext("2d");
  context.scale(devicePixelRatio, devicePixelRatio);
  markLeaders(context);
  markPinned(context);
  markLasso(context);
}

let hasMarked = false; // a page that has only been loaded again leaves the selection in Python alone
function tellNotebook() {
  hasMarked ||= state.marked !== null;
  if (data.in_notebook && hasMarked) parent.postMessage(Uint32Array.from(state.marked ?? []), "*");
}

// In the order in which they must run.
const STEPS = new Map([
  [showStatus, ["rows"]],
  [showScopes, ["rows"]],
  [showChips, ["rows"]],
  [showTable, ["rows"]],
  [measureMap, ["rows"]], // which the table may have changed
  [showLegend, ["rows", "color", "legend"]],
  [showPinned, ["pin", "color"]],
  [chooseInks, ["color"]],
  [drawDots, ["rows", "color", "view"]],
  [countNamedRows, ["rows"]],
  [drawNames, ["rows", "view"]],
  [drawMarks, ["rows", "pin", "view", "marks"]],
  [tellNotebook, ["rows"]],
]);

// Changes within one frame share one drawing.
const changes = new Set();
function redraw() {
  try {
    for (const [step, causes] of STEPS) if (causes.some((cause) => changes.has(cause))) step();
  } finally {
    changes.clear();
  }
  document.body.setAttribute("aria-busy", false);
}

for (const kind of new Set([...STEPS.values()].flat())) {
  document.addEventListener(kind, () => {
    if (!changes.size) requestAnimationFrame(redraw);
    changes.add(kind);
    document.body.setAttribute("aria-busy", true);
  });
}

function measureMap() {
  const size = { width: map.clientWidth || 1, height: map.clientHeight || 1 };
  if (size.width === view.width && size.height === view.height) return;
  Object.assign(view, size);
  announce("view");
}

function showLeftOut({ names, count }) {
  const box = byId("left-out");
  box.hidden = !count;
  box.firstChild.textContent = `${plural(count, "column")} of the data ${count === 1 ? "is" : "are"} not in this page`;
  const more = count - names.length;
  box.lastChild.textContent = names.join(", ") + (more ? ` and ${counted(more)} more` : "");
}

document.title = byId("title").textContent = data.title;
showLeftOut(data.left_out);
byId("colors").hidden = byId("search").hidden = !columns.length;
byId("color").append(...columns.map((column) => element("option", {}, column.name)));
byId("color").selectedIndex = data.first_color;
byId("color").onchange = ({ target }) => {
  state.color = columns[target.selectedIndex];
  byId("category").value = "";
  announce("color");
};
byId("category").oninput = () => announce("legend");
byId("search").oninput = ({ target }) => search(target.value);
byId("scope").onchange = ({ target }) => {
  state.scope = target.selectedOptions[0].column;
  findRows();
};
const TOOLS = ["pan", "lasso"];
for (const chosen of TOOLS) {
  byId(chosen).onclick = () => TOOLS.forEach((tool) => byId(tool).setAttribute("aria-pressed", tool === chosen));
}
byId("undo").onclick = undo;
byId("reset").onclick = resetView;
byId("download").onclick = () => downloadCsv(state.marked);
new ResizeObserver(measureMap).observe(map);
announce("color");
findRows();
redraw(); // at once, so that a screenshot or a print on loading has the map
