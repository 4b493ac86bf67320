// A form that adds a step to the editor, from the robot's capabilities and rooms.

import { byId, draw, drawOptions, html, labelled, typed } from "./dom.js";
import { rewrite } from "./drafts.js";
import { notify } from "./store.js";

let vocabulary = { capabilities: [], settings: {} };
let rooms = [];

const chosen = () => vocabulary.capabilities.find(({ name }) => name === byId("capability").value);
const field = (name) => byId("params").querySelector(`[name="${CSS.escape(name)}"]`);

function choicesOf({ type, values }) {
  if (values.length) return values;
  const lists = { room: rooms, bool: ["true", "false"], setting: Object.keys(vocabulary.settings) };
  return lists[type] ?? [];
}

function input([name, spec]) {
  const { required, list, expects } = spec;
  const common = { name, required: required ? "" : null, title: expects };
  const options = choicesOf(spec).map((value) => html("option", {}, value));
  const control = options.length
    ? html("select", { ...common, multiple: list ? "" : null }, !list && html("option"), options)
    : html("input", { ...common, placeholder: expects, autocomplete: "off" });
  return labelled(required ? html("b", {}, name) : name, control);
}

/** A setting's value has the type of the setting that the form names. */
function valueOf(name, spec) {
  const control = field(name);
  const { type } =
    spec.type === "setting_value" ? (vocabulary.settings[field("key")?.value] ?? spec) : spec;
  const read = (text) => (["integer", "decimal", "bool"].includes(type) ? typed(text) : text);
  if (!control.value.trim()) return undefined;
  if (!spec.list) return read(control.value);
  const items = control.selectedOptions
    ? [...control.selectedOptions].map((it) => it.value)
    : control.value.split(",");
  return items.map((item) => read(item.trim()));
}

function add(event) {
  event.preventDefault();
  const plan = typed(byId("plan").value.trim() || "[]");
  const steps = Array.isArray(plan)
    ? plan
    : plan instanceof Object && (plan.device_task_requests ??= []);
  if (!Array.isArray(steps)) return notify("Mend the plan's JSON first, or empty the editor.");
  const { name, label, params } = chosen();
  const ids = steps.map((step) => step?.cloud_step_id ?? step?.step_id);
  let number = steps.length + 1;
  while (ids.includes(`${name}_${number}`)) number += 1;
  const values = Object.entries(params).map(([key, spec]) => [key, valueOf(key, spec)]);
  const given = values.filter(([, value]) => value !== undefined);
  steps.push({
    cloud_step_id: `${name}_${number}`,
    capability: name,
    params: given.length ? Object.fromEntries(given) : undefined,
    depends_on: ids.at(-1) && [ids.at(-1)],
    purpose: label,
  });
  notify("");
  rewrite(plan);
  byId("editor").scrollTop = byId("editor").scrollHeight;
}

function drawParams() {
  const params = Object.entries(chosen()?.params ?? {});
  params.sort(([, a], [, b]) => b.required - a.required);
  draw(byId("params"), [chosen()?.name, rooms], () => params.map(input));
}

export function offerVocabulary(given) {
  vocabulary = given;
}

export function drawAddStep({ robot }) {
  rooms = robot?.rooms ?? [];
  const offered = vocabulary.capabilities.filter(
    ({ name }) => robot?.capabilities?.includes(name) ?? true,
  );
  const options = offered.map(({ name, label }) => [name, `${name} · ${label}`]);
  drawOptions(byId("capability"), options, byId("capability").value || "move");
  drawParams();
}

byId("capability").addEventListener("change", drawParams);
byId("add-step").addEventListener("submit", add);
