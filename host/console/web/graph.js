// The steps as a graph: from left to right if that fits, and otherwise from top to bottom.

import { badge, byId, draw, duration, html, pairs, placeholder, svg, toneOf } from "./dom.js";
import { conditionText, moment } from "./words.js";

/** A card's least width with its gap, as in workflow.css. */
const COLUMN_PX = 180;

/** A step that was tried again stands once, as its last attempt. */
function lastAttempts(steps) {
  return steps.flatMap((step) => {
    const earlier = steps.filter((other) => other.id === step.id && other.retired);
    const isRetried = step.retired && steps.findLast(({ id }) => id === step.id) !== step;
    return isRetried ? [] : { ...step, attempt: earlier.length + (step.retired ? 0 : 1) };
  });
}

/** Gives each step a column after all that it waits for, and the first free row there. */
function place(steps) {
  const nodes = steps.map((step) => ({ step }));
  const named = (id) => nodes.findLast((node) => node.step.id === id);
  for (const node of nodes) node.parents = node.step.waits_for.flatMap((id) => named(id) ?? []);

  const taken = new Set();
  const settle = (node) => {
    if (node.column !== undefined) return;
    // A draft may hold a cycle.
    node.column = node.row = 0;
    node.parents.forEach(settle);
    const replaced = nodes.slice(0, nodes.indexOf(node)).find((other) => other.step.retired);
    const start = node.step.retired ? 0 : (replaced?.column ?? 0);
    node.column = Math.max(start, ...node.parents.map((parent) => parent.column + 1));
    node.row = node.parents[0]?.row ?? 0;
    while (taken.has(`${node.column},${node.row}`)) node.row += 1;
    taken.add(`${node.column},${node.row}`);
  };
  nodes.forEach(settle);
  return nodes;
}

function call({ request, method, evidence }) {
  if (!request) return method ?? (evidence ? "run by the cloud" : "");
  if (request.token_text) return request.token_text.replace("<sk_end>", "");
  if (request.steps) return request.steps.map((inner) => call({ request: inner })).join(" → ");
  const name =
    request.capability ?? request.taskMethod ?? (request.delayMs ? "wait" : "cloud step");
  const [only, ...others] = Object.values(request.params ?? {});
  if (only === undefined) return name;
  return `${name}(${typeof only === "string" && !others.length ? only : pairs(request.params)})`;
}

function note(step) {
  if (step.retired) return "retired";
  if (step.state === "COMPLETED") return step.evidence;
  return step.reason_code ?? step.stage;
}

/** When the step runs, beyond what the arrows say. */
function terms({ request, compensation }) {
  const { delayMs, run_at_ms: runAt, optional, step_completed: completed } = request ?? {};
  const conditions = [request?.condition, completed && { step_completed: completed }].filter(
    Boolean,
  );
  return [
    compensation && "only as compensation",
    runAt && `at ${moment(runAt)}`,
    delayMs && `after ${duration(delayMs)}`,
    conditions.map((it) => `if ${conditionText(it)}${optional ? " (optional)" : ""}`),
  ].flat();
}

function card(step, state, result, style) {
  const purpose = step.request?.purpose;
  const aside = [purpose && step.id, step.attempt > 1 && `try ${step.attempt}`].filter(Boolean);
  const label = { WAITING_DEPENDENCY: "waiting", WAITING_TIME: "waiting" }[state] ?? state;
  const gave = result instanceof Object ? pairs(result) : JSON.stringify(result);
  return html(
    "li",
    {
      class: `step ${toneOf(state)}${step.retired ? " retired" : ""}`,
      "data-step": step.id,
      style,
    },
    html("div", {}, html("strong", {}, purpose ?? step.id), html("small", {}, aside.join(", "))),
    html("code", {}, call(step)),
    terms(step).map((term) => term && html("small", { class: "terms" }, term)),
    state === "COMPLETED" && gave && html("small", { class: "result" }, `→ ${gave}`),
    html("div", {}, badge(label, toneOf(state)), html("small", {}, note(step))),
  );
}

/** From where the browser has put the two cards. A downward arrow is a sideways one, mirrored. */
function edge(from, to, isUpright) {
  const [along, length, across, breadth] = isUpright
    ? ["offsetTop", "offsetHeight", "offsetLeft", "offsetWidth"]
    : ["offsetLeft", "offsetWidth", "offsetTop", "offsetHeight"];
  const middle = ({ element }) => element[across] + element[breadth] / 2;
  const [x1, y1] = [from.element[along] + from.element[length], middle(from)];
  const [x2, y2] = [to.element[along] - 2, middle(to)];
  return svg("path", {
    class: to.step.opened_by === from.step.id ? "edge opened" : "edge",
    d: `M${x1} ${y1}H${x2 - 20}C${x2 - 12} ${y1} ${x2 - 12} ${y2} ${x2 - 5} ${y2}H${x2}m-5 -4l5 4l-5 4`,
    transform: isUpright ? "matrix(0 1 1 0 0 0)" : null,
  });
}

function layOut(view, { steps, results, state, faulty }) {
  const nodes = place(lastAttempts(steps));
  const columns = Math.max(...nodes.map((node) => node.column)) + 1;
  const isUpright = columns * COLUMN_PX - 24 > view.clientWidth;
  for (const node of nodes) {
    const { step, column, row } = node;
    const shown = step.id === faulty ? "REJECTED" : state || step.state;
    const gridArea = isUpright ? `${column + 1} / ${row + 1}` : `${row + 1} / ${column + 1}`;
    node.element = card(step, shown, results?.[step.id], { gridArea });
  }
  const arrows = svg("svg", { "aria-hidden": true });
  const cards = html(
    "ol",
    { class: isUpright ? "upright" : null },
    nodes.map((node) => node.element),
  );
  view.replaceChildren(html("div", { class: "canvas" }, arrows, cards));
  arrows.append(
    ...nodes.flatMap((node) => node.parents.map((parent) => edge(parent, node, isUpright))),
  );

  const current = view.querySelector(".step.bad, .step.warn, .step.live");
  if (current) {
    view.scrollLeft = current.offsetLeft + (current.offsetWidth - view.clientWidth) / 2;
    view.scrollTop = current.offsetTop + (current.offsetHeight - view.clientHeight) / 2;
  }
}

/** `state` stands for every step's, if they have not been admitted. `faulty` is a refused step's id. */
export function drawGraph(graph) {
  const view = byId("graph");
  const empty = graph?.state ? "No steps for the robot." : "No step was admitted.";
  const isNew = draw(view, [graph, view.offsetWidth], () => graph && placeholder(empty));
  if (isNew && graph?.steps.length) layOut(view, graph);
}
