// Elements are built from nodes and strings, never from markup, so outside text stays text.

export const byId = (id) => document.getElementById(id);

export const on = (id, event, listener) => byId(id).addEventListener(event, listener);

const present = (children) => children.flat(3).filter((child) => child || child === 0);

function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element.addEventListener(name, value);
    else if (name === "style") Object.assign(element.style, value);
    else if (value !== undefined && value !== null) element.setAttribute(name, value);
  }
  element.append(...present(children));
  return element;
}

export const html = (tag, attributes = {}, ...children) =>
  fill(document.createElement(tag), attributes, children);

export const svg = (tag, attributes = {}, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

const drawn = new WeakMap();

/** Redraws only when `data` has changed, which keeps focus and selection. True if it did. */
export function draw(element, data, build) {
  const key = JSON.stringify(data ?? null);
  if (drawn.get(element) === key) return false;
  drawn.set(element, key);
  element.replaceChildren(...present([build(data)]));
  return true;
}

const kept = new WeakMap();

/** A child stays in place for as long as its item does, so an open or focused one is not disturbed. */
export function drawEach(list, items, build) {
  const [before, children] = [kept.get(list) ?? new Map(), new Map()];
  for (const item of items) {
    let key = JSON.stringify(item);
    while (children.has(key)) key += "+";
    children.set(key, before.get(key) ?? build(item));
  }
  kept.set(list, children);
  for (const [key, child] of before) if (!children.has(key)) child.remove();
  [...children.values()].forEach((child, index) => {
    if (list.children[index] !== child) list.insertBefore(child, list.children[index] ?? null);
  });
}

/** `options` are pairs of value and label. */
export function drawOptions(select, options, value = select.value) {
  // While only labels change, the elements stay, so that an open list does not shift under the pointer.
  const values = options.map(([value]) => value);
  draw(select, values, () => values.map((value) => html("option", { value })));
  options.forEach(([, label], at) => draw(select.options[at], label, () => label));
  if (select.value !== value && options.some(([known]) => known === value)) select.value = value;
}

const TONES = {
  good: "COMPLETED ACCEPTED CONNECTED",
  live: "ACTIVE RUNNING STARTED RESUMED SUBMITTED PROGRESS",
  warn: "BLOCKED PAUSED WAITING_USER REPLANNING SIGNAL NOT_ANSWERING",
  bad: "FAILED REJECTED OFFLINE AGENT_AWAY",
};

export const toneOf = (word) =>
  Object.keys(TONES).find((tone) => TONES[tone].split(" ").includes(word.toUpperCase())) ?? "idle";

export const spaced = (word) => word.toLowerCase().replaceAll("_", " ");

export const counted = (count, noun) => `${count} ${noun}${count === 1 ? "" : "s"}`;

export const badge = (word, tone = toneOf(word), text = spaced(word)) =>
  html("span", { class: `badge ${tone}` }, text);

export const button = (label, click) => html("button", { type: "button", click }, label);

export const labelled = (label, control) => html("label", { class: "field" }, label, control);

/** One entry of a `dl`. */
export const term = (name, ...value) => [html("dt", {}, name), html("dd", {}, value)];

export function download(blob, name) {
  const href = URL.createObjectURL(blob);
  html("a", { href, download: name }).click();
  URL.revokeObjectURL(href);
}

/** JSON if it is that, and otherwise the text itself. */
export function typed(text) {
  try {
    return JSON.parse(text);
  } catch {
    return text;
  }
}

export const code = (text) => html("code", {}, text);

export const placeholder = (text) => html("p", { class: "placeholder" }, text);

export const note = (tone, text) => html("p", { class: `note ${tone}` }, text);

/** Names with their counts, the most frequent first. */
export function chips(counts, tone) {
  const chip = ([name, count]) => html("li", { class: tone }, name, html("b", {}, `×${count}`));
  const sorted = Object.entries(counts).sort(([, a], [, b]) => b - a);
  return sorted.length ? html("ul", { class: "chips" }, sorted.map(chip)) : "None";
}

export const pairs = (fields) =>
  Object.entries(fields ?? {})
    .map(([key, value]) => `${key}=${typeof value === "object" ? JSON.stringify(value) : value}`)
    .join(", ");

export function duration(ms) {
  if (ms < 1000) return `${ms} ms`;
  if (ms < 120_000) return `${Math.round(ms / 1000)} s`;
  return ms < 7_200_000 ? `${Math.round(ms / 60_000)} min` : `${Math.round(ms / 3_600_000)} h`;
}
