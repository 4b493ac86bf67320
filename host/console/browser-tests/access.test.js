// Who may use the console.

import assert from "node:assert/strict";
import { writeFile } from "node:fs/promises";
import { get } from "node:http";
import { test } from "node:test";

import { directory, open, runToEnd, start } from "./harness.js";

async function tokenFile(text) {
  const path = `${await directory()}/token`;
  await writeFile(path, text);
  return path;
}

test("a wrong token is called wrong, and one with % works as it is typed", async (t) => {
  const { page, url, see } = await open(t, "--no-sim", "--token-file", await tokenFile('10%"a%41'));
  await see("#news", "needs a token");
  for (const [token, message] of [
    ["other", /is wrong. Copy it/],
    ["비밀", /is wrong: .* ASCII/],
    ["100%", /is wrong. Copy it/],
  ]) {
    await page.goto(`${url}/#token=${token}`);
    await see("#news", message);
  }
  await page.goto(`${url}/#token=10%"a%41`);
  await see("#robot-kind", "Waiting for a bridge");
  assert.equal(page.url(), `${url}/`);
  await page.reload();
  await see("#robot-kind", "Waiting for a bridge");
});

test("with a token and no simulator, it serves a bridge from elsewhere", async (t) => {
  const token = await tokenFile("\ufeffsecret\r\n");
  const { page, url, see, send, goalIs, shoot } = await open(t, "--no-sim", "--token-file", token);
  await page.goto(`${url}/#token=secret`);
  await see("#robot-kind", "Waiting for a bridge");

  const cloud = `${url.replace("http", "ws")}/bridge`;
  const fleet = ["sim", "--fleet", "1", "--cloud", cloud, "--token-file", token, "--speed", "200"];
  const { kill } = start(t, ...fleet);
  await page.selectOption("#robot", "a1-0001");
  await see("#floor", "작은방");
  await send();
  await goalIs("completed");
  await see("#drops", "not on the allowlist");
  assert.ok(await page.locator("#press-stop").isDisabled());
  await shoot("remote");

  await kill();
  await see('.past [data-source="battery"]', /\d sLast known/i);
  await see("#queues-note", "last known");
  await send();
  await see("#timeline .queued", "step_1");
  await shoot("offline");
});

test("it refuses a foreign Host or Origin, and other addresses without a token", async (t) => {
  const { url } = await open(t, "--no-sim");
  const status = (path, headers) =>
    new Promise((resolve) => get(url + path, { headers }, (it) => resolve(it.resume().statusCode)));
  for (const path of ["/", "/api/state"]) {
    assert.equal(await status(path, {}), 200);
    assert.equal(await status(path, { host: "site.example" }), 403);
    assert.equal(await status(path, { origin: "https://site.example" }), 403);
  }
  const args = ["console", "--no-sim", "--listen", "0.0.0.0:0"];
  const refused = runToEnd(...args);
  assert.match(refused.stderr, /needs --token-file/);
  assert.notEqual(refused.status, 0);
});
