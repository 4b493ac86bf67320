// The plans that a person has typed, kept in the browser beside the examples.

import { byId, drawOptions } from "./dom.js";
import { recall, remember } from "./memory.js";

const FIRST_EXAMPLE = "walkthrough-2";
const KEPT_DRAFTS = 30;
const PREFIX = "draft ";

const editor = byId("plan");
const select = byId("example");
let examples = {};
/** An example's name, or a draft's key. */
let source = recall("editor")?.source;
/** The draft that this tab may overwrite. Any other is copied when it is edited. */
let own = sessionStorage.getItem("own draft");

const draftKeys = () =>
  Object.keys(localStorage)
    .filter((key) => key.startsWith(PREFIX))
    .sort()
    .reverse();

function drawChoices() {
  const label = (key) => {
    const words = localStorage.getItem(key).match(/"utterance"\s*:\s*"([^"]{1,40})/)?.[1];
    const time = new Date(Number(key.slice(PREFIX.length))).toLocaleTimeString("en-GB");
    return ["Mine", time, words].filter(Boolean).join(" · ");
  };
  const mine = draftKeys().map((key) => [key, label(key)]);
  const given = Object.keys(examples).map((name) => [name, name.replaceAll("-", " ")]);
  drawOptions(select, [...mine, ...given], source);
}

function formatted(plan) {
  const onOneLine = (list) => list.replace(/\n\s*/g, " ").replace(/^\[ (.*) \]$/, "[$1]");
  return JSON.stringify(plan, null, 1).replace(/\[\n[^[\]{}]*\n\s*\]/g, onOneLine);
}

/** Without its ids, so that each Send starts a new workflow. */
const withoutIds = (text) =>
  formatted(
    JSON.parse(text, (key, value) =>
      ["cloud_workflow_id", "request_id"].includes(key) ? undefined : value,
    ),
  );

function changed() {
  remember("editor", { source, text: editor.value });
  drawChoices();
  editor.dispatchEvent(new Event("edited"));
}

function keepTyped() {
  if (!own || own !== source) {
    own = source = PREFIX + Date.now();
    sessionStorage.setItem("own draft", own);
  }
  localStorage.setItem(source, editor.value);
  for (const key of draftKeys().slice(KEPT_DRAFTS))
    if (key !== source) localStorage.removeItem(key);
  changed();
}

/** The text stays in the list as it is now. */
export function seal() {
  own = undefined;
  sessionStorage.removeItem("own draft");
}

function pick(name) {
  seal();
  source = name;
  editor.value = name in examples ? withoutIds(examples[name]) : localStorage.getItem(name);
  changed();
}

export function rewrite(plan) {
  editor.value = formatted(plan);
  keepTyped();
}

/** The draft that was in the editor stays in the list. */
export function startDraft(plan) {
  source = undefined;
  editor.value = withoutIds(JSON.stringify(plan));
  keepTyped();
}

export function offerExamples(given) {
  examples = given;
  if (source === undefined) pick(FIRST_EXAMPLE);
  else changed();
}

editor.value = recall("editor")?.text ?? "";
editor.addEventListener("input", keepTyped);
select.addEventListener("change", () => pick(select.value));
addEventListener("storage", drawChoices);
