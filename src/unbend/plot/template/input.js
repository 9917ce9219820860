// The mouse, fingers and keys.

const SLIP = { mouse: 5, touch: 10 }; // pixels that a click or a tap may wander
const REACH = { mouse: 9, touch: 20 }; // pixels by which it may miss its dot
const LEAST_LOOP = 60; // square pixels; a lasso round less is a click that slipped
const LASSO_STEP = 3; // in pixels: closer corners add work, but no precision
const WHEEL_PIXELS = [1, 30, 400]; // for a pixel, a line and a page of scrolling
const PIXELS_TO_DOUBLE = 300;
const KEY_STEP = 60;

const pointers = new Map(); // where each one that is down is now
let gesture = null; // { start, isTap, corners }

const kindOf = (event) => (event.pointerType === "touch" ? "touch" : "mouse");
const distance = (a, b) => Math.hypot(a[0] - b[0], a[1] - b[1]);
const isLassoOn = () => byId("lasso").getAttribute("aria-pressed") === "true";

function placeOf({ clientX, clientY }) {
  const { left, top } = map.getBoundingClientRect();
  return [clientX - left, clientY - top];
}

// Each triangle counts as positive, or the halves of a figure of eight would cancel.
function areaOf([[x, y], ...rest]) {
  const doubled = rest.slice(1).map(([u, v], i) => Math.abs((rest[i][0] - x) * (v - y) - (rest[i][1] - y) * (u - x)));
  return doubled.reduce((sum, area) => sum + area, 0) / 2;
}

function markLasso(context) {
  if (!gesture?.corners) return;
  context.beginPath();
  for (const corner of gesture.corners) context.lineTo(...corner);
  context.closePath();
  Object.assign(context, { fillStyle: "#2f66b01f", strokeStyle: "#2f66b0", lineWidth: 1.5 }).fill();
  context.stroke();
}

map.onpointerdown = (event) => {
  if (event.button) return;
  const start = placeOf(event);
  map.setPointerCapture(event.pointerId);
  map.classList.remove("keyed");
  pointers.set(event.pointerId, start);
  const isFirst = pointers.size === 1;
  gesture = { start, isTap: isFirst, corners: isFirst && isLassoOn() ? [start] : null };
  showTip(null, event);
  announce("marks");
};

map.onpointermove = (event) => {
  const [place, before] = [placeOf(event), pointers.get(event.pointerId)];
  if (!before) return showTip(rowAt(place, REACH.mouse), event);
  gesture.isTap &&= distance(place, gesture.start) <= SLIP[kindOf(event)];
  if (gesture.corners) {
    if (distance(place, gesture.corners.at(-1)) >= LASSO_STEP) gesture.corners.push(place);
    return announce("marks");
  }
  if (gesture.isTap) return;
  pointers.set(event.pointerId, place);
  const other = [...pointers].find(([id]) => id !== event.pointerId)?.[1];
  pan((place[0] - before[0]) / pointers.size, (place[1] - before[1]) / pointers.size);
  if (!other) return;
  const centre = place.map((value, axis) => (value + other[axis]) / 2);
  zoomAt(centre, (distance(place, other) || 1) / (distance(before, other) || 1));
};

map.onpointerup = map.onpointercancel = (event) => {
  if (!pointers.delete(event.pointerId) || pointers.size) return;
  const { start, isTap, corners } = gesture;
  gesture = null;
  announce("marks");
  if (event.type === "pointercancel") return;
  if (corners && areaOf(corners) >= LEAST_LOOP) {
    const rows = rowsInside(corners);
    if (rows.length) select(event.shiftKey ? among(placed, [rows, state.selection]) : rows);
  } else if (isTap || corners) pinAt(rowAt(start, REACH[kindOf(event)]));
};

map.onpointerleave = (event) => showTip(null, event);

map.addEventListener(
  "wheel",
  (event) => {
    event.preventDefault();
    showTip(null, event);
    // A pinch on a touchpad arrives as small steps with Ctrl held.
    const pixels = WHEEL_PIXELS[event.deltaMode] * event.deltaY * (event.ctrlKey ? 4 : 1);
    zoomAt(placeOf(event), 2 ** (-pixels / PIXELS_TO_DOUBLE));
  },
  { passive: false },
);

function clearOne() {
  if (state.pinned !== null) pin(null);
  else if (state.selection.length) select(NO_ROWS);
  else search((byId("search").value = ""));
}

const MAP_KEYS = {
  arrowleft: () => pan(KEY_STEP, 0),
  arrowright: () => pan(-KEY_STEP, 0),
  arrowup: () => pan(0, KEY_STEP),
  arrowdown: () => pan(0, -KEY_STEP),
  enter: () => pinAt(nearestRow(state.marked?.length ? state.marked : state.shown, middle(), Infinity)),
};
const PAGE_KEYS = {
  "+": () => zoomAt(middle(), Math.SQRT2),
  "=": () => zoomAt(middle(), Math.SQRT2),
  "-": () => zoomAt(middle(), Math.SQRT1_2),
  0: resetView,
  n: () => stepThroughPlace(1),
  p: () => stepThroughPlace(-1),
  s: () => select(inView(state.shown)),
  u: undo,
  "/": () => byId("search").focus(),
  escape: clearOne,
};

document.onkeydown = (event) => {
  const [key, isOnMap] = [event.key.toLowerCase(), [map, document.body].includes(event.target)];
  if (key === "tab") map.classList.add("keyed");
  if (event.target.matches("input, select") || event.altKey) return;
  const action = event.ctrlKey || event.metaKey ? key === "z" && undo : PAGE_KEYS[key] ?? (isOnMap && MAP_KEYS[key]);
  if (!action) return;
  event.preventDefault();
  if (isOnMap) {
    map.classList.add("keyed");
    map.focus();
  }
  action();
};
