// The marked rows as a table, below what sets them apart.

const CELLS_AT_ONCE = 1000;
const FEW_ROWS = 30; // on either side; with fewer, only a stark difference shows
const LONGEST_CELL = 200; // characters; a click on the row shows all of them

const tableRows = () => Math.min(50, Math.max(10, Math.floor(CELLS_AT_ONCE / (columns.length + 1))));

function showMoreRows() {
  const body = document.querySelector("tbody");
  for (const row of state.marked.subarray(body.rows.length, body.rows.length + tableRows())) {
    const texts = [String(row), ...columns.map((column) => shortened(column.text(row), LONGEST_CELL))];
    const onclick = () => visit(row);
    const onkeydown = (event) => event.key === "Enter" && visit(row);
    body.append(element("tr", { onclick, onkeydown, tabIndex: 0 }, ...texts.map((text) => element("td", {}, text))));
  }
  byId("more").hidden = body.rows.length === state.marked.length;
}

function showTable() {
  const panel = byId("marked");
  panel.hidden = !state.marked;
  if (panel.hidden) return;
  const fewer = Math.min(state.marked.length, state.shown.length - state.marked.length);
  const found = fewer ? findings() : [];
  const without = fewer < FEW_ROWS ? "Too few rows to tell what sets them apart." : "No column sets them apart.";
  const verdict = found.length ? "What sets them apart" : fewer ? without : "These are all the rows that are shown.";
  const label = () => (panel.classList.contains("folded") ? "Show table" : "Hide table");
  const onclick = ({ target }) => {
    panel.classList.toggle("folded");
    target.textContent = label();
  };
  byId("apart").replaceChildren(
    element("button", { id: "fold", onclick }, label()),
    element("b", {}, state.marked.length ? verdict : "No rows."),
    ...found.flatMap((text) => [" ", element("span", {}, text)]),
  );
  document.querySelector("tbody").replaceChildren();
  byId("sheet").scrollTop = 0;
  showMoreRows();
}

byId("more").onclick = showMoreRows;
document.querySelector("thead").append(
  element("tr", {}, ...["row", ...columns.map(({ name }) => name)].map((name) => element("th", {}, name))),
);
