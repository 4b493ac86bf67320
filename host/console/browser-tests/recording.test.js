// The recording's page.

import assert from "node:assert/strict";
import { readFile } from "node:fs/promises";
import { test } from "node:test";

import { move, ready, remote } from "./harness.js";

const choose = (page, text) =>
  page.setInputFiles("#file", {
    name: "mine.jsonl",
    mimeType: "text/plain",
    buffer: Buffer.from(text),
  });

test("a recording is fetched, saved and opened, and a changed one shows its difference", async (t) => {
  const app = await ready(t, 100);
  const { page, see, click, texts, shoot } = app;
  await app.happen({ do: "block_path", room: "안방" });
  await app.write([move("<i>go</i>", "거실"), move("on", "안방", "<i>go</i>")]);
  await app.send();
  await see("#decision", "PATH_BLOCKED");
  await shoot("pages");

  await page.getByRole("link", { name: "Recording" }).click();
  await click("Fetch");
  await see("#summary", /a1-sim .* on request.*All \d+ outputs of \d+ turns are as recorded/);
  await see("#dropped li", /of step <i>go<\/i>: its name or stage is not on the allowlist/);
  await see("#moments li", /BLOCKED .* PATH_BLOCKED/);
  assert.equal(await page.locator("main i").count(), 0);
  await shoot("recording");
  await page.selectOption("#shown", "dropped");
  assert.deepEqual(new Set(await texts("#moments .badge")), new Set(["dropped"]));
  await page.selectOption("#shown", "telling");

  const [download] = await Promise.all([page.waitForEvent("download"), click("Save")]);
  assert.match(download.suggestedFilename(), /^a1-sim-\d+-request\.jsonl$/);
  const text = await readFile(await download.path(), "utf8");
  await choose(page, text);
  await see("#summary", /mine.jsonl.*are as recorded/);
  await choose(page, text.replace('"evidence":"physical"', '"evidence":"reported"'));
  await see("#summary .bad", /The output at line \d+ differs/);
  await see("#difference", /Fields.*evidence.*Recorded.*reported.*Today.*physical/);
  await see("#moments li", "STARTED");
  await shoot("difference");

  await choose(page, "[]");
  await see("#summary .bad", "this recording cannot be played: line 1");
  assert.ok(await page.locator("#moments-panel").isHidden());
});

test("a robot that does not allow fetching says so, and so does one that is offline", async (t) => {
  const { page, see, click, bridge } = await remote(t);
  await page.getByRole("link", { name: "Recording" }).click();
  await click("Fetch");
  await see("#summary .bad", /NOT_EXPOSED: .*cloud_may_fetch/);
  await bridge.kill();
  await see("#source:has(option:text('offline'))");
  await click("Fetch");
  await see("#summary .bad", "a1-0007 is offline");
});
