// Which rows a query matches, column by column.

const NUMBER = /^-?\d+(?:\.(\d*))?$/;
const ROUNDING = 2 ** -24; // a float32 may lie this share below the number that it stands for

// Neither case nor accents count.
const folded = (text) =>
  (/[^\0-\x7f]/.test(text) ? text.normalize("NFKD").replace(/[\u0300-\u036f]/g, "") : text).toLowerCase();

// "3.7" matches 3.7 and 3.75, but not 13.7.
function numberTest({ values, codes }, query) {
  const parts = NUMBER.exec(query);
  if (!parts) return null;
  if (typeof values[0] === "bigint") {
    const whole = Number(parts[1]) ? null : BigInt(query.split(".")[0]);
    return (row) => values[row] === whole && codes[row];
  }
  const [sign, low] = [query[0] === "-" ? -1 : 1, Math.abs(query)];
  const high = Number((low + 10 ** -(parts[1]?.length ?? 0)).toPrecision(15));
  const slack = values instanceof Float32Array && parts[1] ? 1 - ROUNDING : 1;
  return (row) => sign * values[row] >= low * slack && sign * values[row] < high * slack && codes[row];
}

// Return a test of a row, or null if no row can match.
function matchTest(column, query) {
  if (column.is_scale && !column.texts) return numberTest(column, query);
  const [texts, codes] = column.texts ? [column.texts, column.values] : [column.labels, column.codes];
  column.folded ??= texts.map(folded);
  const hits = new Uint8Array(texts.length + 1);
  const words = query.split(/\s+/); // in any order
  column.folded.forEach((text, i) => (hits[i + 1] = words.every((word) => text.includes(word))));
  return hits.includes(1) ? (row) => hits[codes[row]] : null;
}

// For each column, those of the rows that match in it.
function matchesByColumn(query, rows) {
  return columns.map((column) => {
    const test = matchTest(column, folded(query));
    return test ? keep(rows, test) : [];
  });
}
