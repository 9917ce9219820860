// Selected rows as a CSV file.

const [FORMULA, PLAIN_NUMBER] = [data.formula, data.plain_number].map((text) => RegExp(text, "u"));
const BYTE_ORDER_MARK = "\ufeff"; // without it, Excel misreads UTF-8

// Always quoted, since some spreadsheets also split at semicolons.
function textCell(text) {
  const guard = FORMULA.test(text) && !PLAIN_NUMBER.test(text) ? "'" : "";
  return text && `"${guard}${text.replaceAll('"', '""')}"`;
}

function cell(column, row) {
  const text = column.text(row);
  return column.is_number && Number.isFinite(Number(text)) ? text : textCell(text);
}

let lastCsv;
function downloadCsv(rows) {
  const axes = xy.slice(0, data.n_axes);
  const lines = [data.header.map(textCell).join(",")];
  for (const row of rows) {
    const place = axes.map((axis) => numberText(axis, row));
    lines.push([row, ...place, ...columns.map((column) => cell(column, row))].join(","));
  }
  const file = new Blob([BYTE_ORDER_MARK, lines.join("\r\n"), "\r\n"], { type: "text/csv" });
  URL.revokeObjectURL(lastCsv); // only now is the previous download surely done with it
  lastCsv = URL.createObjectURL(file);
  element("a", { href: lastCsv, download: "selection.csv" }).click();
}
