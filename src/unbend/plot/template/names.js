// Names on the map: those of large regions from afar, and of small ones from near.

const ROOM = 14000; // square pixels for each name; more names would hide the dots
const ZOOM_PER_LEVEL = 2.5;
const LINE_HEIGHT = 14; // in pixels, as in page.css
const NAME_GAP = 4;
const LEAST_LEFT = 0.2; // the share of a region's rows that the filters must leave it

// See names.py. The names of a level come largest first.
const levels = data.levels.map((level) => ({ ...level, codes: unpack(level.codes) }));
let leaders = []; // lines from the names that stand aside to their regions
const ruler = element("canvas").getContext("2d");

function countNamedRows() {
  for (const level of levels) {
    level.left = new Uint32Array(level.names.length + 1);
    for (let i = 0; i < state.shown.length; i++) level.left[level.codes[state.shown[i]]]++;
  }
}

const overlap = (a, b) =>
  a.left < b.left + b.width + 2 * NAME_GAP && b.left < a.left + a.width + 2 * NAME_GAP &&
  a.top < b.top + b.height + NAME_GAP && b.top < a.top + a.height + NAME_GAP;

// Where a name may go, best first. It does not sit on a group so small that it would hide it.
function spotsFor([across, down], radius, width, height) {
  const [wide, high] = [width / 2 + radius + NAME_GAP, height / 2 + radius + NAME_GAP];
  const beside = [[0, -high], [0, high], [wide, 0], [-wide, 0]];
  return (radius < height / 4 ? beside : [[0, 0], ...beside]).map(([right, below]) => ({
    left: Math.max(0, Math.min(across + right - width / 2, view.width - width)),
    top: Math.max(0, Math.min(down + below - height / 2, view.height - height)),
    width,
    height,
  }));
}

function drawNames() {
  const room = (view.width * view.height) / ROOM;
  // The whole map starts with the finest level whose names have ample room.
  const first = Math.max(0, levels.findLastIndex((level) => level.names.length <= room / 2));
  const steps = Math.max(0, Math.floor(Math.log(view.zoom) / Math.log(ZOOM_PER_LEVEL)));
  const level = levels[Math.min(first + steps, levels.length - 1)];
  const [boxes, labels] = [[], []];
  leaders = [];
  ruler.font = getComputedStyle(byId("names")).font;
  level?.names.forEach(({ lines, x, y, radius, rows }, i) => {
    const place = onScreen(x, y);
    if (!isOnScreen(place) || level.left[i + 1] < LEAST_LEFT * rows || boxes.length >= room) return;
    const width = Math.max(...lines.map((line) => ruler.measureText(line).width));
    const spots = spotsFor(place, Math.min(radius * scale(), LINE_HEIGHT), width, LINE_HEIGHT * lines.length);
    const box = spots.find((spot) => !boxes.some((taken) => overlap(spot, taken)));
    if (!box) return;
    boxes.push(box);
    const within = (value, low, length) => Math.min(Math.max(value, low), low + length);
    const rim = [within(place[0], box.left, box.width), within(place[1], box.top, box.height)];
    if (rim[0] !== place[0] || rim[1] !== place[1]) leaders.push([rim, place]);
    labels.push(element("span", {}, lines.join("\n")));
    labels.at(-1).style.translate = `${box.left}px ${box.top}px`;
  });
  byId("names").replaceChildren(...labels);
}

function markLeaders(context) {
  context.beginPath();
  for (const [from, to] of leaders) {
    context.moveTo(...from);
    context.lineTo(...to);
  }
  Object.assign(context, { strokeStyle: "#1f2733a0", lineWidth: 1 }).stroke();
}
