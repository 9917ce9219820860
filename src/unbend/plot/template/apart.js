// What sets the marked rows apart from the others that are shown.

const MOST_COMPARED = 5000; // rows on either side
const MOST_READ = [800, 600]; // texts on either side, and characters of each
const MOST_FINDINGS = 6;
const MOST_WORDS = 6;
const LEAST_LEAD = 0.15; // a difference of shares, or of chances
const STANDARD_ERRORS = 3; // which a lead must also clear, so that a few rows prove nothing
const LEAST_LIFT = 3; // how much commoner a word must be

// Rows at uneven steps, since even ones could fall in with the table's order.
function sampleOf(rows, most) {
  if (rows.length <= most) return rows;
  const step = rows.length / most;
  return Uint32Array.from({ length: most }, (_, i) => rows[Math.floor((i + ((i * Math.SQRT2) % 1)) * step)]);
}

const percent = (share) => `${Math.round(100 * share)}%`;

function shareError(inside, outside, n, m) {
  const pooled = (inside * n + outside * m) / (n + m);
  return Math.sqrt(pooled * (1 - pooled) * (1 / n + 1 / m));
}

// Along a scale, the only category is that of missing values.
function categoryFinding(column, sides) {
  const [inside, outside] = sides.map((rows) => Float64Array.from(column.groupCounts(rows), (n) => n / rows.length));
  const leads = inside.slice(0, column.is_scale ? 1 : undefined).map((share, group) => share - outside[group]);
  const best = leads.reduce((top, lead, group) => (lead > leads[top] ? group : top), 0);
  const shares = `${percent(inside[best])}, elsewhere ${percent(outside[best])}`;
  return {
    lead: leads[best],
    error: shareError(inside[best], outside[best], sides[0].length, sides[1].length),
    text: `${column.name} = ${shortened(column.groupLabel(best), 40)} (${shares})`,
  };
}

// The lead is the chance that a marked row's value is higher than another's, less that it is lower.
function amountFinding(column, sides) {
  const { codes, values, texts } = column;
  const sorted = sides.map((rows) => keep(rows, (row) => codes[row]).sort((a, b) => codes[a] - codes[b]));
  const [inside, outside] = sorted;
  let [lead, below, notAbove] = [0, 0, 0];
  for (const row of inside) {
    while (codes[outside[below]] < codes[row]) below++;
    while (codes[outside[notAbove]] <= codes[row]) notAbove++;
    lead += (below + notAbove - outside.length) / (inside.length * outside.length);
  }
  const medians = sorted.map((rows) => rows[rows.length >> 1]);
  const mean = (rows) => rows.reduce((sum, row) => sum + Number(texts ? column.text(row) : values[row]), 0) / rows.length;
  const means = sorted.map(mean);
  // Outliers can turn the means against the ranks, and dates have none.
  const byMeans = means.every(isFinite) && lead * (means[0] - means[1]) > 0;
  const [ours, theirs] = byMeans ? toldApart(means) : medians.map((row) => column.text(row));
  return {
    lead: Math.abs(lead),
    error: Math.sqrt((1 / inside.length + 1 / outside.length) / 3),
    text: `${column.name} is ${lead > 0 ? "higher" : "lower"} (${byMeans ? "mean" : "median"} ${ours}, elsewhere ${theirs})`,
  };
}

// Spell two numbers with enough digits to differ.
function toldApart(numbers, digits = 3) {
  const texts = numbers.map((number) => number.toLocaleString("en", { maximumSignificantDigits: digits }));
  return texts[0] === texts[1] && digits < 17 ? toldApart(numbers, digits + 2) : texts;
}

function wordShares(column, rows) {
  const shares = new Map();
  for (const row of rows) {
    const words = column.text(row).slice(0, MOST_READ[1]).toLowerCase().match(/\p{L}[\p{L}\p{M}\p{N}]+/gu);
    for (const word of new Set(words)) shares.set(word, (shares.get(word) ?? 0) + 1 / rows.length);
  }
  return shares;
}

function wordFinding(column, sides) {
  const read = sides.map((rows) => sampleOf(rows, MOST_READ[0]));
  const [inside, outside] = read.map((rows) => wordShares(column, rows));
  const [n, m] = read.map((rows) => rows.length);
  const telling = [...inside]
    .map(([word, share]) => ({ word, share, other: outside.get(word) ?? 0 }))
    .filter(({ share, other }) => share * n > 1.5 && share >= LEAST_LIFT * other)
    .filter(({ share, other }) => share - other > Math.max(LEAST_LEAD / 2, STANDARD_ERRORS * shareError(share, other, n, m)))
    .sort((a, b) => b.share - b.other - (a.share - a.other));
  const words = telling.slice(0, MOST_WORDS).map(({ word, share }) => `${word} ${percent(share)}`);
  return { lead: words.length ? 1 : 0, error: 0, text: `${column.name} has ${words.join(", ")}` };
}

function findings() {
  const flags = new Uint8Array(xs.length);
  for (let i = 0; i < state.marked.length; i++) flags[state.marked[i]] = 1;
  const sides = [state.marked, keep(state.shown, (row) => !flags[row])].map((rows) => sampleOf(rows, MOST_COMPARED));
  return columns
    .filter((column) => column.isProse || !column.isUnique)
    .flatMap((column) => [
      (column.isProse ? wordFinding : categoryFinding)(column, sides),
      ...(column.is_scale ? [amountFinding(column, sides)] : []),
    ])
    .filter(({ lead, error }) => lead >= Math.max(LEAST_LEAD, STANDARD_ERRORS * error))
    .sort((a, b) => b.lead - a.lead)
    .slice(0, MOST_FINDINGS)
    .map(({ text }) => text);
}
