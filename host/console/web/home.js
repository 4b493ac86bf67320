// The floor plan, from the simulator's true state, and the gauges, from the context.

import { byId, draw, html, placeholder, spaced, svg } from "./dom.js";

const UNITS_PER_METRE = 32;
const MARGIN = 4;
const AIR_TONES = { good: "good", normal: "live", bad: "warn", very_bad: "bad" };

const scaled = (shape) =>
  Object.fromEntries(Object.entries(shape).map(([key, value]) => [key, value * UNITS_PER_METRE]));

const clamp = (value, from, length) => Math.min(Math.max(value, from), from + length);

/** The point of a room's wall that is nearest to the corridor. */
function door(room, corridor) {
  const x = clamp(room.x + room.width / 2, corridor.x, corridor.width);
  const y = clamp(room.y + room.height / 2, corridor.y, corridor.height);
  const at = { x: clamp(x, room.x, room.width), y: clamp(y, room.y, room.height) };
  return `translate(${at.x} ${at.y}) rotate(${corridor.width >= corridor.height ? 0 : 90})`;
}

function plan({ rooms, corridor, station, blocked, target, purified }) {
  const hall = scaled(corridor.rect);
  const boxes = [hall, ...rooms.map((room) => scaled(room.rect))];
  const [left, top] = ["x", "y"].map((axis) => Math.min(...boxes.map((box) => box[axis])) - MARGIN);
  const right = Math.max(...boxes.map((box) => box.x + box.width)) + MARGIN;
  const bottom = Math.max(...boxes.map((box) => box.y + box.height)) + MARGIN;

  const area = ({ name, rect, pm25 }) => {
    const box = scaled(rect);
    const marks = {
      blocked: blocked.includes(name),
      purified: name === purified,
      target: name === target,
    };
    const classes = Object.keys(marks).filter((mark) => marks[mark]);
    const isRoom = pm25 !== undefined;
    const label = { x: 9, y: isRoom ? box.height - 10 : box.height / 2 + 4 };
    // An inner svg clips a long name at the room's walls.
    return svg(
      "svg",
      { ...box, class: ["area", isRoom ? "room" : "corridor", ...classes].join(" ") },
      svg("rect", { width: box.width, height: box.height }),
      svg(
        "text",
        { ...label, lang: "ko" },
        name,
        isRoom && svg("tspan", { dx: 6 }, `PM2.5 ${pm25}`),
      ),
    );
  };
  const doorway = ({ name, rect }) =>
    svg("path", {
      class: blocked.includes(name) ? "door shut" : "door",
      d: "M-16 0H16",
      transform: door(scaled(rect), hall),
    });
  const dock = scaled(station);
  return svg(
    "svg",
    {
      viewBox: `${left} ${top} ${right - left} ${bottom - top}`,
      role: "img",
      "aria-label": "Floor plan",
    },
    [corridor, ...rooms].map(area),
    rooms.map(doorway),
    svg("rect", { class: "dock", x: dock.x - 13, y: dock.y - 5, width: 26, height: 9, rx: 3 }),
  );
}

const robot = svg(
  "g",
  { id: "marker" },
  svg("circle", { class: "halo", r: 20 }),
  svg("circle", { class: "shell", r: 10.5 }),
  svg(
    "g",
    { class: "eyes" },
    [-3.4, 3.4].map((cy) => svg("circle", { cx: 4, cy, r: 1.9 })),
  ),
);

function doing(sim) {
  const { activity, room, saying } = sim;
  if (saying) return `Saying “${saying}”`;
  if (activity?.blocked) return `Blocked in ${room}`;
  if (activity?.paused) return `Paused in ${room}`;
  if (sim.moving) return activity?.target ? `Moving to ${activity.target}` : "Moving";
  if (sim.purifying) return `Purifying ${room}`;
  return sim.on_station ? "On the station" : `In ${room}`;
}

function gauge(label, source, reading) {
  const isUsable = source && source.usable !== false;
  const { text, share, tone } = (isUsable && reading(source)) || {
    text: "unknown",
    share: 0,
    tone: "idle",
  };
  return html(
    "div",
    { class: `gauge ${tone}` },
    html("span", {}, label),
    html("strong", {}, text),
    html("div", {}, html("i", { style: { width: `${Math.min(share, 100)}%` } })),
  );
}

const battery = ({ percent, low, charging }) =>
  percent !== undefined && {
    text: `${percent}%${charging ? ", charging" : ""}`,
    share: percent,
    tone: low ? "bad" : "good",
  };

const air = ({ pm25, grade }) =>
  pm25 !== undefined && {
    text: grade ? `${pm25}, ${spaced(grade)}` : `${pm25}`,
    share: pm25,
    tone: AIR_TONES[grade] ?? "idle",
  };

/** A real robot gives its rooms' names and no geometry. */
function roomList([rooms, here]) {
  if (!rooms?.length) return placeholder("No map yet.");
  const chip = ({ name }) => html("li", { class: name === here ? "live" : "idle" }, name);
  return html("ul", { class: "chips", lang: "ko" }, rooms.map(chip));
}

export function drawHome(sim, context) {
  draw(byId("gauges"), [context?.battery, context?.air_quality], (sources) => [
    gauge("Battery", sources[0], battery),
    gauge("PM2.5", sources[1], air),
  ]);
  if (!sim) {
    const here = context?.location?.room_name;
    draw(byId("doing"), here, () => here && `In ${here}`);
    draw(byId("floor"), [context?.map?.rooms, here], roomList);
    return;
  }
  draw(byId("doing"), doing(sim), (text) => text);
  const { corridor, station, blocked } = sim;
  const rooms = sim.rooms.map((room) => ({ ...room, pm25: Math.round(room.pm25) }));
  const [target, purified] = [sim.activity?.target, sim.purifying && sim.room];
  if (draw(byId("floor"), { rooms, corridor, station, blocked, target, purified }, plan)) {
    byId("floor").firstChild.append(robot);
  }
  const { x, y } = scaled(sim.position);
  robot.style.translate = `${x}px ${y}px`;
  robot.lastChild.style.rotate = `${sim.heading}deg`;
  robot.classList.toggle("busy", sim.moving || sim.purifying);
}
