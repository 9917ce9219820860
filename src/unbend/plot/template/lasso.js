// A lasso that tests the points once, on release. The one in plotly.js redraws them all at each
// move of the pointer, which stalls a large map.

const LASSO_STEP = 3; // in pixels: closer corners add work, but no precision

// Whether the outline winds round (x, y). Unlike counting crossings, this forgives overlapping ends.
function encloses(xs, ys, x, y) {
  let winding = 0;
  for (let i = 0, j = xs.length - 1; i < xs.length; j = i++) {
    if (ys[i] > y === ys[j] > y) continue;
    const crossing = xs[i] + ((y - ys[i]) / (ys[j] - ys[i])) * (xs[j] - xs[i]);
    if (crossing > x) winding += ys[i] > y ? 1 : -1;
  }
  return winding !== 0;
}

// Call `onLoop(corners, adding)` after each drag over `area` while `isActive()`. The corners are
// shares of the area's width and height, from its lower left.
function listenForLasso(area, isActive, onLoop) {
  let corners = null;
  const outline = byId("outline");
  const follow = ({ clientX: x, clientY: y }) => {
    const last = corners.at(-1);
    if (last && Math.hypot(x - last[0], y - last[1]) < LASSO_STEP) return;
    corners.push([x, y]);
    outline.setAttribute("points", corners.join(" "));
  };
  const finish = () => {
    corners = null;
    outline.removeAttribute("points");
  };
  // plotly.js would pan on these.
  for (const name of ["mousedown", "touchstart"]) {
    area.addEventListener(name, (event) => isActive() && event.stopPropagation(), true);
  }
  area.onpointerdown = (event) => {
    if (!isActive() || event.button) return;
    event.preventDefault();
    area.setPointerCapture(event.pointerId);
    byId("tip").hidden = true;
    corners = [];
    follow(event);
  };
  area.onpointermove = (event) => corners && follow(event);
  area.onpointercancel = finish;
  area.onpointerup = (event) => {
    if (!corners) return;
    const { left, bottom, width, height } = area.getBoundingClientRect();
    const loop = corners.map(([x, y]) => [(x - left) / width, (bottom - y) / height]);
    finish();
    if (loop.length > 2) onLoop(loop, event.shiftKey);
  };
}
