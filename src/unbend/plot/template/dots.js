// Draws the rows. They are counted into pixels first, so a million take one pass and no graphics card.
// A pixel takes the colour of one of its rows at random, and its strength from their number.

const SMALLEST_DOT = 1.2; // in pixels
const MOST_PIXELS = 2.5e6; // beyond these, a dense screen is drawn less finely
const FADED = 0.3; // how much colour is left to the rows that are not marked
const FAINTEST = 0.35; // the strength of a lone row on a map that has crowds
const CROWDED = 0.99; // the share of the inked pixels that fall short of full strength
const MOST_COUNTED = 4096; // rows in a pixel
// A row's ink holds its colour's number in the low bits, and its rank in the pile above those.
const COLOR_BITS = 12;
const COLOR_MASK = 2 ** COLOR_BITS - 1;
const SCRAMBLER = 0x9e3779b1;

const inks = new Uint32Array(xs.length);
let channels; // red, green and blue of each colour in turn
let image, counts, tops, weights, covering;

function chooseInks() {
  const { codes, palette } = state.color ?? { palette: [data.plain_color] };
  const colors = [data.missing_color, ...new Set(palette)];
  const numberOf = new Map(colors.map((color, i) => [color, i & COLOR_MASK]));
  const numbers = palette.map((color) => numberOf.get(color));
  channels = Uint8Array.from(colors.join("").match(/\w\w/g), (digits) => parseInt(digits, 16));
  for (let row = 0; row < inks.length; row++) {
    const code = codes ? codes[row] : 1;
    const hash = Math.imul(row, SCRAMBLER);
    inks[row] = code && (Math.imul(hash ^ (hash >>> 15), SCRAMBLER) & ~COLOR_MASK) | numbers[(code - 1) % numbers.length];
  }
}

// Return how many of the rows are in view.
function countIntoPixels(rows, density) {
  const [{ width, height }, { x, y }, factor] = [image, view, scale() * density];
  let visible = 0;
  counts.fill(0);
  tops.fill(0);
  for (let i = 0; i < rows.length; i++) {
    const row = rows[i];
    const left = width / 2 + (xs[row] - x) * factor;
    const top = height / 2 - (ys[row] - y) * factor;
    if (!(left >= 0 && left < width && top >= 0 && top < height)) continue;
    const pixel = (top | 0) * width + (left | 0);
    if (inks[row] > tops[pixel]) tops[pixel] = inks[row];
    counts[pixel]++;
    visible++;
  }
  return visible;
}

// The pixels of a round dot, as offsets and the share of each that it covers.
function stampOf(diameter) {
  const [reach, stamp] = [Math.ceil(diameter / 2), []];
  for (let down = -reach; down <= reach; down++) {
    for (let right = -reach; right <= reach; right++) {
      const cover = Math.min(diameter / 2 + 0.5 - Math.hypot(right, down), 1);
      if (cover > 0) stamp.push(right, down * image.width + right, cover);
    }
  }
  return Float32Array.from(stamp);
}

function spreadIntoDots(diameter) {
  const [stamp, { width }] = [stampOf(diameter), image];
  weights.fill(0);
  covering.fill(0);
  for (let pixel = 0; pixel < counts.length; pixel++) {
    if (!counts[pixel]) continue;
    const [count, ink, left] = [counts[pixel], tops[pixel], pixel % width];
    for (let i = 0; i < stamp.length; i += 3) {
      const [at, cover] = [pixel + (stamp[i + 1] | 0), stamp[i + 2]];
      if (at < 0 || at >= counts.length || left + stamp[i] < 0 || left + stamp[i] >= width) continue;
      // A dot's soft rim does not tint another dot.
      const claim = cover < 0.5 ? ink & COLOR_MASK : ink;
      if (claim > covering[at]) covering[at] = claim;
      weights[at] += count * cover;
    }
  }
}

// The opacity of a pixel by its number of rows. It rises with their logarithm.
function strengths(least) {
  const histogram = new Uint32Array(MOST_COUNTED + 1);
  for (let at = 0; at < weights.length; at++) histogram[Math.min(Math.ceil(weights[at]), MOST_COUNTED)]++;
  let [full, left] = [0, CROWDED * (weights.length - histogram[0])];
  while (left > 0) left -= histogram[++full];
  const lone = Math.max(least, full ** -0.5);
  return Float32Array.from(histogram, (_, n) => (n >= full ? 1 : lone + ((1 - lone) * Math.log(n || 1)) / Math.log(full)));
}

// See dot_width in dots.py: the fewer rows are in view, the larger they are.
function dotDiameter(visible) {
  const [widest, atThousand, shrinking] = data.dot_law;
  const share = Math.min(widest, atThousand * (1000 / visible) ** shrinking);
  return Math.max(SMALLEST_DOT, share * Math.sqrt(view.width * view.height));
}

function paint(rows, density, opacity, least) {
  spreadIntoDots(density * dotDiameter(countIntoPixels(rows, density)));
  const [strength, bytes] = [strengths(least), image.data];
  for (let at = 0; at < weights.length; at++) {
    const weight = weights[at];
    if (!weight) continue;
    const share = opacity * Math.min(weight, 1) * strength[Math.min(Math.ceil(weight), MOST_COUNTED)];
    const color = 3 * (covering[at] & COLOR_MASK);
    for (let i = 0; i < 3; i++) bytes[4 * at + i] += share * (channels[color + i] - bytes[4 * at + i]);
  }
}

function drawDots() {
  const canvas = byId("dots");
  const density = Math.min(devicePixelRatio, Math.max(1, Math.sqrt(MOST_PIXELS / (view.width * view.height))));
  const [width, height] = [view.width, view.height].map((side) => Math.ceil(side * density));
  if (image?.width !== width || image.height !== height) {
    Object.assign(canvas, { width, height });
    image = new ImageData(width, height);
    [counts, tops, covering] = [0, 1, 2].map(() => new Uint32Array(width * height));
    weights = new Float32Array(width * height);
  }
  image.data.fill(255);
  paint(state.shown, density, state.marked ? FADED : 1, FAINTEST);
  if (state.marked?.length) paint(state.marked, density, 1, 2 * FAINTEST);
  canvas.getContext("2d").putImageData(image, 0, 0);
}
