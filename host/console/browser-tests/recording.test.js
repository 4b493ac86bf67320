// The recording's page.

import assert from "node:assert/strict";
import { test } from "node:test";

import { move, ready, remote } from "./harness.js";

test("a recording is fetched, saved and opened, and a changed one shows its difference", async (t) => {
  const app = await ready(t, 100);
  const { page, see, click, texts, shoot, save, upload } = app;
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

  const { name, text } = await save();
  assert.match(name, /^a1-sim-\d+-request\.jsonl$/);
  await upload("mine.jsonl", text);
  await see("#summary", /mine.jsonl.*are as recorded/);
  await upload("mine.jsonl", text.replace('"evidence":"physical"', '"evidence":"reported"'));
  await see("#summary .bad", /The output at line \d+ differs/);
  await see("#difference", /Fields.*evidence.*Recorded.*reported.*Today.*physical/);
  await see("#moments li", "STARTED");
  await shoot("difference");

  await upload("mine.jsonl", "[]");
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
