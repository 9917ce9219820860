// Which part of the map is on the screen. It is kept as a centre and a zoom, so it outlasts a resize.

const MARGIN = 0.04; // round the map, as a share of its extent
const ZOOMS = [0.5, 1e6];
const SAME_PLACE = 1.5; // in pixels: the eye cannot part dots this close

const map = byId("map");
const bounds = xy.map((axis) => {
  let [low, high] = [Infinity, -Infinity];
  for (let i = 0; i < placed.length; i++) {
    low = Math.min(low, axis[placed[i]]);
    high = Math.max(high, axis[placed[i]]);
  }
  return { middle: low / 2 + high / 2, extent: (high - low) * (1 + 2 * MARGIN) };
});
const view = { x: bounds[0].middle, y: bounds[1].middle, zoom: 1, width: 1, height: 1 };

// Pixels for a unit of the map.
function scale() {
  const fitting = Math.min(view.width / bounds[0].extent, view.height / bounds[1].extent);
  return view.zoom * (isFinite(fitting) ? fitting : 1);
}

const onScreen = (x, y) => [view.width / 2 + (x - view.x) * scale(), view.height / 2 - (y - view.y) * scale()];
const onMap = (left, top) => [view.x + (left - view.width / 2) / scale(), view.y - (top - view.height / 2) / scale()];
const screenPlace = (row) => onScreen(xs[row], ys[row]);
const isOnScreen = ([left, top]) => left >= 0 && left <= view.width && top >= 0 && top <= view.height;
const middle = () => [view.width / 2, view.height / 2];

function pan(right, down) {
  [view.x, view.y] = [view.x - right / scale(), view.y + down / scale()];
  announce("view");
}

function zoomAt([left, top], factor) {
  const fixed = onMap(left, top);
  view.zoom = Math.min(Math.max(view.zoom * factor, ZOOMS[0]), ZOOMS[1]);
  const moved = onScreen(...fixed);
  pan(left - moved[0], top - moved[1]);
}

function resetView() {
  Object.assign(view, { x: bounds[0].middle, y: bounds[1].middle, zoom: 1 });
  announce("view");
}

function bringIntoView(row) {
  const [left, top] = screenPlace(row);
  if (!isOnScreen([left, top])) pan(view.width / 2 - left, view.height / 2 - top);
}

function inView(rows) {
  const [[left, top], [right, bottom]] = [onMap(0, 0), onMap(view.width, view.height)];
  return keep(rows, (row) => xs[row] >= left && xs[row] <= right && ys[row] >= bottom && ys[row] <= top);
}

// The nearest of the rows within so many pixels, or null.
function nearestRow(rows, place, reach) {
  const [x, y] = onMap(...place);
  let [best, least] = [null, (reach / scale()) ** 2];
  for (let i = 0; i < rows.length; i++) {
    const squared = (xs[rows[i]] - x) ** 2 + (ys[rows[i]] - y) ** 2;
    if (squared < least) [best, least] = [rows[i], squared];
  }
  return best;
}

// Marked rows are drawn on top, so they come first.
function rowAt(place, reach) {
  return nearestRow(state.marked ?? NO_ROWS, place, reach) ?? nearestRow(state.shown, place, reach);
}

function rowsBeside(row) {
  const [x, y, most] = [xs[row], ys[row], (SAME_PLACE / scale()) ** 2];
  return keep(state.shown, (other) => (xs[other] - x) ** 2 + (ys[other] - y) ** 2 <= most);
}

// Whether the outline winds round (x, y). Unlike counting crossings, this forgives overlapping ends.
function encloses([us, vs], x, y) {
  let winding = 0;
  for (let i = 0, j = us.length - 1; i < us.length; j = i++) {
    if (vs[i] > y === vs[j] > y) continue;
    const crossing = us[i] + ((y - vs[i]) / (vs[j] - vs[i])) * (us[j] - us[i]);
    if (crossing > x) winding += vs[i] > y ? 1 : -1;
  }
  return winding !== 0;
}

// The visible rows inside a loop on the screen.
function rowsInside(corners) {
  const outline = [0, 1].map((axis) => Float64Array.from(corners, (corner) => onMap(...corner)[axis]));
  const [[left, right], [bottom, top]] = outline.map((axis) => [Math.min(...axis), Math.max(...axis)]);
  const isNear = (x, y) => x >= left && x <= right && y >= bottom && y <= top;
  return keep(inView(state.shown), (row) => isNear(xs[row], ys[row]) && encloses(outline, xs[row], ys[row]));
}
