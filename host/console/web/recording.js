// The recording's page: it takes one from a file or a robot, and has the console play it.

import { api } from "./api.js";
import { byId, download, drawOptions } from "./dom.js";
import { drawReplay, drawStatus } from "./replay.js";

const POLL_MS = 3000;
const PATIENCE_MS = 120_000;
const MOST_BYTES = 16 * 1024 * 1024;

/** A robot names its saved recordings only when it sends one. */
const savedBy = new Map();
let source = new URLSearchParams(location.search).get("robot");
let shown;
let opened = 0;

function drawSaved() {
  const names = (savedBy.get(byId("source").value) ?? []).toReversed();
  drawOptions(byId("saved"), [["", "A new recording"], ...names.map((name) => [name, name])]);
}

/** `obtain` gives a File. Only the one that was asked for last is shown. */
async function open(words, obtain) {
  const turn = ++opened;
  const keep = (file) => {
    shown = file;
    byId("save").disabled = !file;
  };
  keep(undefined);
  drawStatus("idle", words);
  try {
    const file = await obtain();
    if (turn !== opened) return;
    if (file.size > MOST_BYTES) throw new Error("This is not a recording: it has over 16 MiB.");
    keep(file);
    const replay = await api("replay", file, PATIENCE_MS);
    if (turn === opened) drawReplay(file.name, replay);
  } catch (error) {
    if (turn === opened) drawStatus("bad", error.message);
  }
}

async function fetchFrom(robot) {
  const wanted = { robot, name: byId("saved").value || null };
  const { name, text, saved } = await api("recording", wanted, PATIENCE_MS);
  savedBy.set(robot, saved);
  drawSaved();
  return new File([text], `${robot}-${name}`);
}

async function poll() {
  try {
    const { robots } = await api("fleet");
    const options = robots.map(({ device_id: id, connected }) => [
      id,
      connected ? id : `${id} · offline`,
    ]);
    drawOptions(byId("source"), options.length ? options : [["", "No robot"]], source);
    drawSaved();
    byId("fetch").disabled = !options.length;
    byId("outage").textContent = "";
  } catch (error) {
    byId("outage").textContent = error.message;
  }
  setTimeout(poll, POLL_MS);
}

byId("open").addEventListener("click", () => byId("file").click());
byId("file").addEventListener("change", ({ target }) => {
  const [file] = target.files;
  // Or the same file could not be chosen again.
  target.value = "";
  if (file) open(`Playing ${file.name}…`, () => file);
});
byId("source").addEventListener("change", ({ target }) => {
  source = target.value;
  drawSaved();
});
byId("fetch").addEventListener("click", () => {
  const robot = byId("source").value;
  open(`Fetching from ${robot}…`, () => fetchFrom(robot));
});
byId("save").addEventListener("click", () => download(shown, shown.name));
poll();
