// The plan editor: a transparent textarea over a coloured copy of its text.

import { byId, draw, html } from "./dom.js";

const JSON_TOKEN = /("(?:[^"\\]|\\.)*"\s*:?)/;

function coloured(line) {
  const paint = (part) => html("span", { class: part.endsWith(":") ? "key" : "text" }, part);
  return line.split(JSON_TOKEN).map((part, index) => (index % 2 ? paint(part) : part));
}

/** The first and last line of the step that a problem names, or the line of a syntax error. */
function faultyLines(text, problem) {
  const syntaxLine = problem?.detail.match(/^not JSON: .* line (\d+)/)?.[1];
  if (syntaxLine) return [syntaxLine - 1, syntaxLine - 1];
  const lineAt = (index) => text.slice(0, index).split("\n").length - 1;
  const open = [];
  for (const { 0: token, 1: id, index } of text.matchAll(
    /"(?:cloud_)?step_id"\s*:\s*("(?:[^"\\]|\\.)*")|"(?:[^"\\]|\\.)*"|[{}]/g,
  )) {
    if (token === "{") open.push({ index });
    else if (id && open.length) open.at(-1).id = id;
    else if (token === "}") {
      const object = open.pop();
      if (problem?.step_id && object?.id === JSON.stringify(problem.step_id)) {
        return [lineAt(object.index), lineAt(index)];
      }
    }
  }
  return [];
}

export function drawEditor(problem) {
  const text = byId("plan").value;
  draw(byId("backdrop"), [text, problem], () => {
    const [first, last] = faultyLines(text, problem);
    const line = (content, index) =>
      html("div", { class: index >= first && index <= last ? "faulty" : null }, coloured(content));
    return text.split("\n").map(line);
  });
  byId("plan").setAttribute("aria-invalid", Boolean(problem));
}
