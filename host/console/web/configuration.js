// The form that sets a configuration for the chosen robots, or for all.

import { NoAnswer, api } from "./api.js";
import { byId, counted, draw, note } from "./dom.js";
import { chosenRobots } from "./members.js";

const form = byId("configuration");
const { vocabulary, mode, disabled, version, unchecked } = form.elements;

let everyone = [];
let nextVersion;

const tell = (tone, text) => draw(byId("outcome"), [tone, text], () => note(tone, text));

const written = () => ({
  version: version.valueAsNumber,
  vocabulary: vocabulary.value,
  mode: mode.value || null,
  disabled: disabled.value.split(/[\s,]+/).filter(Boolean),
});

async function set(robots) {
  const configuration = written();
  try {
    const count = await api("configuration", {
      robots,
      configuration,
      unchecked: unchecked.checked,
    });
    nextVersion = Math.max(nextVersion, configuration.version + 1);
    tell("good", `Version ${configuration.version} is set for ${counted(count, "robot")}.`);
  } catch (error) {
    const unknown = "The console did not answer. The list shows whether the version was set.";
    tell("bad", error instanceof NoAnswer ? unknown : error.message);
  }
}

async function copyFrom(robot) {
  try {
    const given = await api(`configuration?${new URLSearchParams({ robot })}`);
    version.value = given.version;
    vocabulary.value = given.vocabulary;
    mode.value = given.mode ?? "";
    disabled.value = given.disabled.join(", ");
    tell("idle", `This is version ${given.version}, as it was set for ${robot}.`);
  } catch (error) {
    tell("bad", error.message);
  }
}

export function drawConfiguration(fleet) {
  everyone = fleet.robots.map((robot) => robot.device_id);
  if (nextVersion === undefined) version.value = fleet.next_version;
  nextVersion = Math.max(nextVersion ?? 0, fleet.next_version);
  const chosen = chosenRobots().length;
  byId("set-chosen").textContent = `Set for ${chosen} chosen`;
  byId("set-chosen").disabled = !chosen;
  byId("set-all").textContent = `Set for all ${everyone.length}`;
  byId("set-all").disabled = !everyone.length;
}

// The same text keeps its version, so that it can go on from a few robots to all.
form.addEventListener("input", ({ target }) => {
  const isContent = target !== version && target !== unchecked;
  if (isContent && version.valueAsNumber < nextVersion) version.value = nextVersion;
});
form.addEventListener("submit", (event) => {
  event.preventDefault();
  if (event.submitter !== byId("set-all")) set(chosenRobots());
  else if (confirm(`Set version ${version.value} for every robot?`)) set(everyone);
});
byId("robots").addEventListener("copied", ({ detail }) => copyFrom(detail));
