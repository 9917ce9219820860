// The map and its columns, as page.py wrote them. Their text enters the page only as textContent.

const byId = (id) => document.getElementById(id);
const counted = (number) => number.toLocaleString("en");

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

// See Coloring in colors.py. A group is an entry of the legend: a category, or a band of a scale.
class Column {
  constructor(entry) {
    Object.assign(this, entry);
    this.codes = unpack(entry.codes);
    this.values = entry.values && unpack(entry.values);
    this.codesPerGroup = this.is_scale ? data.shades_per_band : 1;
    this.counts = new Uint32Array(this.labels.length + (this.is_scale ? 0 : 1));
    for (const row of order) this.counts[this.group(row)]++;
    this.hidden = new Uint8Array(this.counts.length);
  }

  group(row) {
    return Math.ceil(this.codes[row] / this.codesPerGroup);
  }

  shade(code) {
    return (code - 1) % this.palette.length;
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
const order = unpack(data.order);
const columns = data.columns.map((entry) => new Column(entry));
