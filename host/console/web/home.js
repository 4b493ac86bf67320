// The floor plan, from the simulator's true state.

import { byId, draw, html, placeholder, svg } from "./dom.js";
import { isOutdated } from "./reach.js";

const UNITS_PER_METRE = 32;
const MARGIN = 4;
const TALLEST_PX = 300;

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

  const [width, height] = [right - left, bottom - top];

  const marksOf = (name) => [
    name === target && "target",
    name === purified && "purified",
    blocked.includes(name) && "blocked",
  ];
  const classOf = (name) =>
    [name === corridor.name ? "corridor" : "room", ...marksOf(name)].filter(Boolean).join(" ");
  const area = ({ name, rect }) => svg("rect", { ...scaled(rect), class: `area ${classOf(name)}` });
  const doorway = ({ name, rect }) =>
    svg("path", {
      class: blocked.includes(name) ? "door shut" : "door",
      d: "M-16 0H16",
      transform: door(scaled(rect), hall),
    });
  // Labels are HTML, so that they wrap, and keep their size however large the home is.
  const words = ({ name, pm25 }) => [
    html("b", {}, name),
    pm25 >= 0 && html("small", {}, `PM2.5 ${pm25}`),
  ];
  const label = (place, at) => {
    const box = scaled(place.rect);
    const share = (part, whole) => `${(100 * part) / whole}%`;
    const style = {
      left: share(box.x - left, width),
      top: share(box.y - top, height),
      width: share(box.width, width),
      height: share(box.height, height),
    };
    return html(
      "div",
      { class: `label ${classOf(place.name)}`, style },
      html("i", {}, at + 1),
      words(place),
    );
  };
  const places = [...rooms, corridor];
  const dock = scaled(station);
  const drawing = svg(
    "svg",
    { viewBox: `${left} ${top} ${width} ${height}`, role: "img", "aria-label": "Floor plan" },
    places.map(area),
    rooms.map(doorway),
    svg("rect", { class: "dock", x: dock.x - 13, y: dock.y - 5, width: 26, height: 9, rx: 3 }),
    robot,
  );
  robot.firstChild.style.scale = Math.max(1, Math.max(width, height) / 420);
  const entry = (place, at) =>
    html("li", { class: classOf(place.name) }, html("i", {}, at + 1), words(place));
  return [
    html(
      "div",
      { class: "plan", style: { maxWidth: `${(TALLEST_PX * width) / height}px` } },
      drawing,
      places.map(label),
    ),
    html("ol", { class: "legend" }, places.map(entry)),
  ];
}

/** If a name does not fit its room, the rooms get numbers and a legend. */
function fitLabels(floor) {
  floor.classList.remove("numbered");
  const overflows = (label) => {
    const height = [...label.children].reduce((sum, child) => sum + child.offsetHeight, 0);
    return height > label.clientHeight || label.scrollWidth > label.clientWidth;
  };
  floor.classList.toggle("numbered", [...floor.querySelectorAll(".label")].some(overflows));
}

const eyes = svg(
  "g",
  { class: "eyes" },
  [-3.4, 3.4].map((cy) => svg("circle", { cx: 4, cy, r: 1.9 })),
);
const robot = svg(
  "g",
  { id: "marker" },
  svg(
    "g",
    {},
    svg("circle", { class: "halo", r: 20 }),
    svg("circle", { class: "shell", r: 10.5 }),
    eyes,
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

/** A real robot gives its rooms' names and no geometry. */
function roomList([rooms, here]) {
  if (!rooms?.length) return placeholder("No map yet.");
  const chip = (name) => html("li", { class: name === here ? "live" : "idle" }, name);
  return html("ul", { class: "chips", lang: "ko" }, rooms.map(chip));
}

export function drawHome(state) {
  const { sim, outage } = state;
  const context = state.robot?.context?.value;
  const isPast = isOutdated(state, state.robot?.context);
  byId("floor").classList.toggle("past", sim ? Boolean(outage) : isPast);
  if (!sim) {
    const here = context?.location?.room_name;
    draw(byId("doing"), [here, isPast], () => here && `${isPast ? "Last seen in" : "In"} ${here}`);
    draw(byId("floor"), [state.robot?.rooms, here], roomList);
    return;
  }
  draw(byId("doing"), outage ? "Last known" : doing(sim), (text) => text);
  const { corridor, station, blocked } = sim;
  const rooms = sim.rooms.map((room) => ({ ...room, pm25: Math.round(room.pm25) }));
  const [target, purified] = [sim.activity?.target, sim.purifying && sim.room];
  const floor = byId("floor");
  const home = { rooms, corridor, station, blocked, target, purified, room: floor.clientWidth };
  if (draw(floor, home, plan)) fitLabels(floor);
  const { x, y } = scaled(sim.position);
  robot.style.translate = `${x}px ${y}px`;
  eyes.style.rotate = `${sim.heading}deg`;
  robot.classList.toggle("busy", sim.moving || sim.purifying);
}
