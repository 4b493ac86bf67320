// The steps as a graph, from left to right.

import { badge, duration, html, pairs, placeholder, svg, toneOf } from "./dom.js";

const NODE = { minWidth: 136, maxWidth: 220, height: 84 };
const GAP = { x: 30, y: 12 };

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
  if (request.steps) return `${request.steps.length} native steps`;
  const name = request.capability ?? request.taskMethod ?? "cloud step";
  const [only, ...others] = Object.values(request.params ?? {});
  if (only === undefined) return name;
  return `${name}(${typeof only === "string" && !others.length ? only : pairs(request.params)})`;
}

function note(step) {
  const { delayMs, condition, run_at_ms: runAt } = step.request ?? {};
  if (step.retired) return "retired";
  if (step.compensation) return "compensation";
  if (step.state === "CANCELLED") return null;
  if (step.state === "COMPLETED") return step.evidence;
  if (step.reason_code || step.stage) return step.reason_code ?? step.stage;
  if (runAt) return `at ${new Date(runAt).toLocaleTimeString("en-GB")}`;
  return delayMs ? `after ${duration(delayMs)}` : condition && "conditional";
}

function card(step, state, style) {
  const purpose = step.request?.purpose;
  const aside = [purpose && step.id, step.attempt > 1 && `try ${step.attempt}`].filter(Boolean);
  const label = { WAITING_DEPENDENCY: "waiting", WAITING_TIME: "waiting" }[state] ?? state;
  return html(
    "li",
    {
      class: `step ${toneOf(state)}${step.retired ? " retired" : ""}`,
      "data-step": step.id,
      title: [step.id, call(step), state, note(step)].filter(Boolean).join("\n"),
      style,
    },
    html("div", {}, html("strong", {}, purpose ?? step.id), html("small", {}, aside.join(", "))),
    html("code", {}, call(step)),
    html("div", {}, badge(label, toneOf(state)), html("small", {}, note(step))),
  );
}

/** A `draft` has not been sent; `faulty` is its step that admission refused. */
export function graph({ steps, draft, faulty, room }) {
  if (!steps.length)
    return placeholder(draft ? "No steps for the robot." : "No step was admitted.");
  const nodes = place(lastAttempts(steps));
  const columns = Math.max(...nodes.map((node) => node.column)) + 1;
  const rows = Math.max(...nodes.map((node) => node.row)) + 1;
  const share = Math.floor((room + GAP.x) / columns - GAP.x);
  const width = Math.min(NODE.maxWidth, Math.max(NODE.minWidth, share));
  const left = (node) => node.column * (width + GAP.x);
  const top = (node) => node.row * (NODE.height + GAP.y);
  const size = {
    width: columns * (width + GAP.x) - GAP.x,
    height: rows * (NODE.height + GAP.y) - GAP.y,
  };

  const edge = (from, to) => {
    const [x1, y1] = [left(from) + width, top(from) + NODE.height / 2];
    const [x2, y2] = [left(to) - 2, top(to) + NODE.height / 2];
    const bend = x2 - GAP.x / 2 - 2;
    return svg("path", {
      class: to.step.opened_by === from.step.id ? "edge opened" : "edge",
      d: `M${x1} ${y1}H${x2 - GAP.x + 2}C${bend} ${y1} ${bend} ${y2} ${x2 - 5} ${y2}H${x2}m-5 -4l5 4l-5 4`,
    });
  };
  const stateOf = (step) => (!draft ? step.state : step.id === faulty ? "REJECTED" : "DRAFT");
  const inPixels = (box) =>
    Object.fromEntries(Object.entries(box).map(([side, value]) => [side, `${value}px`]));
  const box = (node) => inPixels({ left: left(node), top: top(node), width, height: NODE.height });
  return html(
    "div",
    { class: "canvas", style: inPixels(size) },
    svg(
      "svg",
      { ...size, "aria-hidden": true },
      nodes.map((node) => node.parents.map((parent) => edge(parent, node))),
    ),
    html(
      "ol",
      {},
      nodes.map((node) => card(node.step, stateOf(node.step), box(node))),
    ),
  );
}
