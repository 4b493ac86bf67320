// A form for each `cloud_step` that waits for its result.

import { card } from "./cards.js";
import { command } from "./commands.js";
import { byId, drawEach, html, labelled, typed } from "./dom.js";

const awaitsResult = ({ state, request, retired }) =>
  state === "RUNNING" &&
  !retired &&
  !request?.delayMs &&
  (request?.task_type === "cloud_step" || request?.execution_target === "cloud");

/** The fields of a step's result that parameters and conditions read. */
function fieldsRead(id, steps) {
  const fields = new Set();
  const note = (key, value) => {
    const start = { from: `${id}.`, path: `steps.${id}.` }[key];
    if (typeof start === "string" && value?.startsWith?.(start))
      fields.add(value.slice(start.length));
    return value;
  };
  for (const step of steps) if (!step.retired) JSON.stringify(step.request, note);
  return [...fields];
}

function form({ robot, workflow, id, purpose, fields }) {
  const keptInput = (name) => {
    const key = JSON.stringify(["result", robot, workflow, id, name]);
    const input = ({ target }) => sessionStorage.setItem(key, target.value);
    const required = fields.length ? "" : null;
    return html("input", {
      name,
      required,
      autocomplete: "off",
      value: sessionStorage.getItem(key),
      input,
    });
  };
  const inputs = (fields.length ? fields : ["result"]).map(keptInput);
  const submit = (event) => {
    event.preventDefault();
    const values = inputs.map((input) => [input.name, typed(input.value.trim() || "{}")]);
    const result = fields.length ? Object.fromEntries(values) : values[0][1];
    command("plan", {
      action: "extend",
      workflow,
      text: JSON.stringify({ step_results: { [id]: result } }),
    });
  };
  return html(
    "form",
    { submit },
    card(
      "live",
      `The robot waits for the result of ${purpose ? `${purpose} (${id})` : id}`,
      inputs.map((input) => labelled(input.name, input)),
      html(
        "p",
        { class: "quiet" },
        "A number, true, false or other JSON is sent as that. Anything else is text.",
      ),
      html("div", { class: "buttons" }, html("button", {}, "Send the result")),
    ),
  );
}

/** A form stays while others come and go, so that what is typed in it is kept. */
export function drawResultForms({ run, place }) {
  const steps = place.file || !run?.summary.is_open ? [] : run.goal.steps;
  const forms = steps.filter(awaitsResult).map(({ id, request }) => ({
    robot: place.robot,
    workflow: place.workflow,
    id,
    purpose: request.purpose,
    fields: fieldsRead(id, steps),
  }));
  drawEach(byId("results"), forms, form);
}
