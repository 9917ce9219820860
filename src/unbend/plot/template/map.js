// The map itself, and the controls round it.

const SMALLEST_DOT = 1.5; // in pixels; WebGL drops much of a smaller one
const LARGEST_ZOOMED_DOT = 7; // in pixels: easy to point at
const FADED = 0.16; // how much colour is left to the rows outside a selection
const MARGIN = 0.04; // round the map, as a share of its extent
const TIP_GAP = 14; // in pixels; clears the pointer
const CONFIG = {
  displayModeBar: false, doubleClick: "reset", responsive: true, scrollZoom: true, showTips: false,
};

const map = byId("map");
const colorColumn = () => columns[byId("color").selectedIndex];
const filters = () => columns.filter((column) => column.hidden.includes(1));
const lassoed = new Uint8Array(xy[0].length);
let shown, selected; // the rows that pass the filters, and those of them that were lassoed
let traceRows; // for each trace, the row of each of its points

// The range of each axis that holds the whole map, whatever the filters hide.
const fullView = xy.map((axis) => {
  let [low, high] = [Infinity, -Infinity];
  for (const row of order) {
    low = Math.min(low, axis[row]);
    high = Math.max(high, axis[row]);
  }
  const margin = MARGIN * (high - low) || 1;
  return [low - margin, high + margin];
});
const view = () => [layout.xaxis.range, layout.yaxis.range];

// plotly.js keeps this object up to date.
const layout = {
  xaxis: { visible: false, range: [...fullView[0]] },
  yaxis: { visible: false, range: [...fullView[1]], scaleanchor: "x" },
  margin: { l: 0, r: 0, t: 0, b: 0 },
  showlegend: false,
  hovermode: "closest",
  dragmode: "pan",
};

// Dots double at every fourfold zoom: in steps, since each change redraws the map.
function dotSize() {
  const side = Math.sqrt(map.clientWidth * map.clientHeight);
  const size = Math.max(SMALLEST_DOT, data.dot_width * side);
  const zoom = Math.max(...view().map(([low, high], i) => (fullView[i][1] - fullView[i][0]) / (high - low)));
  return Math.max(size, Math.min(size * 2 ** Math.floor(Math.log2(zoom) / 2), LARGEST_ZOOMED_DOT));
}

// Mixed with white rather than transparent, or a crowd would add up to the full colour again.
function faded(hex) {
  const channels = hex.match(/\w\w/g).map((digits) => parseInt(digits, 16));
  return `rgb(${channels.map((channel) => Math.round(255 - FADED * (255 - channel)))})`;
}

// Rows and their colours, lowest first. The categories share a layer, or the last would hide the rest.
function layers(rows, tint) {
  const column = colorColumn();
  if (!column) return [[rows, tint(data.plain_color)]];
  const { codes } = column;
  const palette = column.palette.map(tint);
  const colored = rows.filter((row) => codes[row]);
  return [
    [rows.filter((row) => !codes[row]), tint(data.missing_color)],
    [colored, Array.from(colored, (row) => palette[column.shade(codes[row])])],
  ];
}

function traces() {
  const drawn = [
    ...layers(selected.length ? shown.filter((row) => !lassoed[row]) : [], faded),
    ...layers(selected.length ? selected : shown, (color) => color),
  ];
  traceRows = drawn.map(([rows]) => rows);
  return drawn.map(([rows, color]) => {
    const [x, y] = xy.map((axis) => Float64Array.from(rows).map((row) => axis[row]));
    const marker = { color, size: dotSize() };
    return { type: "scattergl", mode: "markers", x, y, marker, hoverinfo: "none" };
  });
}

function showStatus() {
  const part = shown.length < order.length ? `${counted(shown.length)} of ` : "";
  const unplaced = xy[0].length - order.length;
  const facts = [`${part}${counted(order.length)} points`];
  if (unplaced) facts.push(`${counted(unplaced)} without a place`);
  if (selected.length) facts.push(`${counted(selected.length)} selected`);
  byId("status").textContent = facts.join(" · ");
  byId("unfilter").hidden = !filters().length;
  byId("deselect").hidden = !lassoed.includes(1);
  byId("download").disabled = !selected.length;
}

// A large map takes a while, so let the browser show that first. Clicks meanwhile share one drawing.
const PAINT_MS = 30;
let waiting;
function draw() {
  const active = filters();
  shown = order.filter((row) => !active.some((column) => column.hidden[column.group(row)]));
  selected = shown.filter((row) => lassoed[row]);
  showStatus();
  document.body.ariaBusy = true;
  clearTimeout(waiting);
  waiting = setTimeout(async () => {
    const isFirst = !map.data;
    await Plotly.react(map, traces(), layout, CONFIG);
    if (isFirst) listenToMap();
    document.body.ariaBusy = false;
  }, PAINT_MS);
}

function select(corners, adding) {
  const [xs, ys] = view().map(([low, high], i) =>
    Float64Array.from(corners, (corner) => low + corner[i] * (high - low)),
  );
  if (!adding) lassoed.fill(0);
  for (const row of shown) lassoed[row] ||= encloses(xs, ys, xy[0][row], xy[1][row]);
  draw();
}

function showTip({ points: [point], event }) {
  const row = traceRows[point.curveNumber][point.pointNumber];
  const facts = [["row", row], ...columns.map((column) => [column.name, column.text(row) || "–"])];
  const tip = byId("tip");
  tip.replaceChildren(...facts.flatMap(([name, text]) => [element("dt", {}, name), element("dd", {}, text)]));
  tip.hidden = false;
  const fitsRight = event.clientX + TIP_GAP + tip.offsetWidth <= innerWidth;
  const left = fitsRight ? event.clientX + TIP_GAP : event.clientX - TIP_GAP - tip.offsetWidth;
  tip.style.left = `${Math.max(0, left)}px`;
  tip.style.top = `${Math.min(event.clientY + TIP_GAP, innerHeight - tip.offsetHeight)}px`;
}

function resetView() {
  Plotly.relayout(map, { "xaxis.range": [...fullView[0]], "yaxis.range": [...fullView[1]] });
}

function listenToMap() {
  map.on("plotly_hover", showTip);
  for (const name of ["plotly_unhover", "plotly_relayouting"]) {
    map.on(name, () => (byId("tip").hidden = true));
  }
  map.on("plotly_relayout", () => dotSize() !== map.data[0].marker.size && draw());
  listenForLasso(map, () => byId("lasso").ariaPressed === "true", select);
  byId("reset").onclick = resetView;
}

function refreshLegend() {
  if (columns.length) showLegend(colorColumn(), draw);
}

document.title = byId("title").textContent = data.title;
byId("side").hidden = !columns.length;
byId("color").append(...columns.map((column) => element("option", {}, column.name)));
byId("color").selectedIndex = data.first_color;
byId("color").onchange = () => {
  byId("search").value = "";
  refreshLegend();
  draw();
};
byId("search").oninput = refreshLegend;
byId("unfilter").onclick = () => {
  for (const column of columns) column.hidden.fill(0);
  refreshLegend();
  draw();
};
byId("deselect").onclick = () => {
  lassoed.fill(0);
  draw();
};
const TOOLS = ["pan", "lasso"];
for (const chosen of TOOLS) {
  byId(chosen).onclick = () => TOOLS.forEach((tool) => (byId(tool).ariaPressed = tool === chosen));
}
byId("download").onclick = () => downloadCsv(selected.slice().sort());
refreshLegend();
draw();
