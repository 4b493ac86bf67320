// The fleet's robots in a list, and which of them are chosen.

import { badge, button, byId, code, counted, drawEach, html } from "./dom.js";

/** More rows than this make the page slow, and a search finds the others. */
const MOST_ROWS = 100;
const STANDINGS = {
  current: ["good", "has it"],
  behind: ["warn", "behind"],
  refused: ["bad", "refused"],
  ahead: ["warn", "ahead"],
  unsupported: ["bad", "bridge too old"],
  unset: ["idle", "none set"],
};

const chosen = new Set();
let only;
let matching = [];
let changed = () => {};

export const chosenRobots = () => [...chosen];
export const onChoice = (listener) => (changed = listener);

function choose(ids, isChosen) {
  for (const id of ids) chosen[isChosen ? "add" : "delete"](id);
  changed();
}

function facts({ connected, config_version: has, desired_version: wanted, versions }) {
  if (!versions) return [`has never connected`, wanted && `is to get v${wanted}`];
  return [
    wanted && wanted !== has ? `v${has} → v${wanted}` : `v${has}`,
    !connected && "offline",
    versions.mode,
    `bridge ${versions.bridge}`,
    versions.agent && `DeviceAgent ${versions.agent}`,
    versions.catalog_hash,
  ];
}

const described = (robot) => facts(robot).filter(Boolean).join(" · ");

function row(robot) {
  const { device_id: id, standing, cause } = robot;
  const [tone, words] = STANDINGS[standing];
  const change = ({ target }) => choose([id], target.checked);
  const copy = () => byId("robots").dispatchEvent(new CustomEvent("copied", { detail: id }));
  return html(
    "li",
    {},
    html("label", {}, html("input", { type: "checkbox", value: id, change }), " ", id),
    badge(standing, tone, words),
    html("small", {}, described(robot)),
    html("a", { href: `./?${new URLSearchParams({ robot: id })}` }, "Open"),
    robot.desired_version && button("Copy to the form", copy),
    cause && html("p", { class: `note ${tone}` }, code(cause.reason_code), " ", cause.detail),
  );
}

function matches(robot, wanted) {
  const { device_id: id, standing, cause } = robot;
  if (only && standing !== only) return false;
  const text = () => [id, described(robot), cause?.reason_code, cause?.detail].join(" ");
  return !wanted || text().toLowerCase().includes(wanted);
}

const filters = Object.keys(STANDINGS).map((standing) => {
  const toggle = () => {
    only = only === standing ? undefined : standing;
    changed();
  };
  return [standing, byId("standings").appendChild(button("", toggle))];
});

export function drawMembers({ robots, standings }) {
  const wanted = byId("search").value.trim().toLowerCase();
  matching = robots.filter((robot) => matches(robot, wanted));
  const online = robots.filter((robot) => robot.connected).length;
  byId("online").textContent = `${counted(robots.length, "robot")}, ${online} online`;
  for (const [standing, filter] of filters) {
    filter.textContent = `${STANDINGS[standing][1]} ${standings[standing] ?? 0}`;
    filter.hidden = !standings[standing] && only !== standing;
    filter.setAttribute("aria-pressed", only === standing);
  }
  drawEach(byId("robots"), matching.slice(0, MOST_ROWS), row);
  for (const box of byId("robots").querySelectorAll("input")) box.checked = chosen.has(box.value);
  byId("choose-all").textContent = `Choose ${matching.length}`;
  byId("choose-none").disabled = !chosen.size;
  const unlisted = matching.length - MOST_ROWS;
  const none = robots.length ? "No robot matches." : "No robot has connected yet.";
  const more = unlisted > 0 ? `${unlisted} more are not listed. A search finds them.` : "";
  byId("unlisted").textContent = matching.length ? more : none;
}

byId("search").addEventListener("input", () => changed());
byId("choose-none").addEventListener("click", () => choose(chosenRobots(), false));
byId("choose-all").addEventListener("click", () =>
  choose(
    matching.map((robot) => robot.device_id),
    true,
  ),
);
