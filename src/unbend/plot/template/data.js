// The map and its columns, as page_data.py wrote them. Their text enters the page only as text nodes.

const byId = (id) => document.getElementById(id);
const counted = (number) => number.toLocaleString("en");
const plural = (number, one, many = `${one}s`) => `${counted(number)} ${number === 1 ? one : many}`;
const shortened = (text, most) =>
  text.length > most ? `${text.slice(0, most).replace(/[\ud800-\udbff]$/, "")}…` : text;

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

const ARRAYS = {
  int8: Int8Array, int16: Int16Array, int32: Int32Array, int64: BigInt64Array,
  uint8: Uint8Array, uint16: Uint16Array, uint32: Uint32Array, uint64: BigUint64Array,
  float32: Float32Array, float64: Float64Array,
};

function unpack({ dtype, base64 }) {
  const text = atob(base64);
  const bytes = new Uint8Array(text.length);
  for (let i = 0; i < text.length; i++) bytes[i] = text.charCodeAt(i);
  return new ARRAYS[dtype](bytes.buffer);
}

// Several times as fast as a typed array's own filter.
function keep(rows, test) {
  const kept = new Uint32Array(rows.length);
  let count = 0;
  for (let i = 0; i < rows.length; i++) if (test(rows[i])) kept[count++] = rows[i];
  return kept.subarray(0, count);
}

// Six to nine digits identify a float32. Any further ones would be noise.
function numberText(values, row) {
  const value = values[row];
  if (values instanceof Float32Array) {
    for (let digits = 6; digits <= 9; digits++) {
      const short = Number(value.toPrecision(digits));
      if (Math.fround(short) === value) return String(short);
    }
  }
  return String(value);
}

const PROSE_SAMPLE = 500; // distinct cells that are looked at

// See Coloring in colors.py. A group is an entry of the legend: a category, or a band of a scale.
class Column {
  constructor(entry) {
    Object.assign(this, entry);
    this.codes = unpack(entry.codes);
    this.values = entry.values && unpack(entry.values);
    this.codesPerGroup = this.is_scale ? data.shades_per_band : 1;
    this.hidden = new Uint8Array(this.labels.length + (this.is_scale ? 0 : 1));
    // Texts that are mostly distinct say more by their words than as categories.
    this.isUnique = !this.is_scale && this.labels.length > Math.max(placed.length / 5, 30);
    const sample = this.isUnique ? this.labels.slice(0, PROSE_SAMPLE) : [];
    this.isProse = 2 * sample.filter((text) => text.includes(" ")).length > sample.length;
  }

  group(row) {
    return this.is_scale ? Math.ceil(this.codes[row] / this.codesPerGroup) : this.codes[row];
  }

  groupCounts(rows) {
    const counts = new Uint32Array(this.hidden.length);
    for (let i = 0; i < rows.length; i++) counts[this.group(rows[i])]++;
    return counts;
  }

  groupLabel(group) {
    const { labels, clipped } = this;
    if (!group) return "missing";
    if (!this.is_scale) return labels[group - 1];
    const below = clipped[0] && group === 1;
    const above = clipped[1] && group === labels.length - 1;
    if (below && above) return "any value";
    if (below) return `below ${labels[group]}`;
    return above ? `${labels[group - 1]} and above` : `${labels[group - 1]} to ${labels[group]}`;
  }

  color(code) {
    return code ? this.palette[(code - 1) % this.palette.length] : data.missing_color;
  }

  text(row) {
    if (this.texts) return this.texts[this.values[row] - 1] ?? "";
    if (!this.codes[row]) return "";
    return this.is_scale ? numberText(this.values, row) : this.labels[this.codes[row] - 1];
  }
}

const data = JSON.parse(byId("data").textContent);
byId("data").remove();
const xy = data.xy.map(unpack);
const [xs, ys] = xy;
const placed = keep(new Uint32Array(xs.length).map((_, row) => row), (row) => !isNaN(xs[row] + ys[row]));
const columns = data.columns.map((entry) => new Column(entry));
