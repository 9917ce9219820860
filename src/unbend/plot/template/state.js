// What the reader has chosen, and the rows that follow from it.

const MOST_UNDONE = 30;
const NO_ROWS = new Uint32Array();

const state = {
  color: columns[data.first_color],
  query: "",
  scope: null, // the one column that is searched
  selection: NO_ROWS, // in ascending order, as are all lists of rows
  earlier: [], // selections
  pinned: null,
  here: NO_ROWS, // the rows at the pinned row's place
  // These follow from the above. Marked rows pass the filters, the selection and the search.
  shown: placed,
  selected: NO_ROWS,
  matches: [],
  marked: null,
};

const filters = () => columns.filter((column) => column.hidden.includes(1));

function passing(active) {
  return active.reduce((rows, column) => keep(rows, (row) => !column.hidden[column.group(row)]), placed);
}

function among(rows, lists) {
  const flags = new Uint8Array(xs.length);
  for (const list of lists) for (let i = 0; i < list.length; i++) flags[list[i]] = 1;
  return keep(rows, (row) => flags[row]);
}

// Announce a change, which page.js then shows.
const announce = (kind) => document.dispatchEvent(new Event(kind));

function findRows() {
  state.shown = passing(filters());
  state.selected = state.selection.length ? among(state.shown, [state.selection]) : NO_ROWS;
  state.marked = state.selection.length ? state.selected : null;
  if (state.query) {
    const rows = state.marked ?? state.shown;
    state.matches = matchesByColumn(state.query, rows);
    state.marked = among(rows, state.scope ? [state.matches[columns.indexOf(state.scope)]] : state.matches);
  }
  announce("rows");
}

function select(rows) {
  state.earlier = [...state.earlier, state.selection].slice(-MOST_UNDONE);
  state.selection = rows;
  findRows();
}

function undo() {
  state.selection = state.earlier.pop() ?? state.selection;
  findRows();
}

function search(query) {
  state.query = query.trim();
  if (!state.query) state.scope = null;
  findRows();
}

function pin(row, here = NO_ROWS) {
  Object.assign(state, { pinned: row, here });
  announce("pin");
}
