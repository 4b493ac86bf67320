// The fleet's page.

import assert from "node:assert/strict";
import { test } from "node:test";

import { move, open, ready, startRobot } from "./harness.js";

const VOCABULARY = '[tokens.sk_bedroom]\ncapability = "move"\nparams = { position = "안방" }\n';
const TAUGHT = [{ cloud_step_id: "go", token_text: "<sk_bedroom>()<sk_end>" }];

const rowOf = (id) => `#robots li:has(input[value="${id}"])`;

test("a configuration goes to one robot and then to all, and the editor learns its words", async (t) => {
  const app = await ready(t, 100);
  await startRobot(t, app, "a1-0007", 'policy.mode = "non_motion"');
  const absent = await startRobot(t, app, "a1-0008");
  const { page, see, click, shoot } = await app.newTab(`${app.url}/fleet.html`);
  page.on("dialog", (dialog) => dialog.accept());
  await see("#online", "3 robots, 3 online");
  await absent.bridge.kill();
  await app.write(TAUGHT);
  await app.see("#verdict", "UNKNOWN_TOKEN");

  await page.check(`${rowOf("a1-sim")} input`);
  await page.fill("#vocabulary", '[tokens.sk_x]\ncapability = "<img src=x>"');
  await click("Set for 1 chosen");
  await see("#outcome .bad", /vocabulary: .*<img src=x>/);
  await page.fill("#vocabulary", VOCABULARY);
  await page.selectOption("[name=mode]", "full");
  await click("Set for 1 chosen");
  await see(rowOf("a1-sim"), /has it\s*v1/);
  await see(rowOf("a1-0007"), "none set");

  await page.reload();
  await click("Copy to the form");
  await see("#outcome", "This is version 1");
  await click("Set for all 3");
  await see(rowOf("a1-0007"), /refused.*MODE_RESTRICTED policy.mode/);
  await see(rowOf("a1-0008"), /behind\s*v0 → v1 · offline/);

  await app.write([...TAUGHT, move("on", "작은방", "go")]);
  await app.see("#verdict", "passes admission");
  await app.happen({ do: "block_path", room: "작은방" });
  await app.send();
  await see("#coverage tr", /move100%1 of 1/);
  await see("#failures", "PATH_BLOCKED×1");
  await see("#versions", "non_motion×1");
  await shoot("fleet");

  await app.restart();
  await page.reload();
  await click("refused 1");
  assert.deepEqual(await page.locator("#robots label").allInnerTexts(), [" a1-0007"]);
  await see("#coverage tr", /move100%1 of 1/);
  await page.fill("#vocabulary", "");
  assert.equal(await page.inputValue("[name=version]"), "2");
});

test("with 2,000 robots it lists a few, finds any, and shows an id as text", async (t) => {
  const app = await open(t, "--no-sim");
  const robots = Array.from({ length: 1999 }, (_, number) => `a1-${number}`);
  robots.push("<b>bold</b>");
  await app.api("configuration", { robots, configuration: { version: 1, vocabulary: VOCABULARY } });
  const asked = performance.now();
  assert.equal((await app.api("fleet")).standings.behind, 2000);
  t.diagnostic(`the view took ${Math.round(performance.now() - asked)} ms`);

  const { page, see, click, texts } = await app.newTab(`${app.url}/fleet.html`);
  await see("#unlisted", "1900 more");
  await click("Choose 2000");
  await see("#set-chosen", "Set for 2000 chosen");
  await page.fill("#search", "<B>");
  assert.deepEqual(await texts("#robots label"), [" <b>bold</b>"]);

  const misspelt = { robots, configuration: { version: 2, disable: ["move"] } };
  await assert.rejects(app.api("configuration", misspelt), /unknown field `disable`/);
  const reused = { robots: ["new", "a1-5"], configuration: { version: 1 } };
  await assert.rejects(app.api("configuration", reused), /a1-5: version: 1 has been set/);
  assert.equal((await app.api("fleet")).robots.length, 2000);
});
