// Starts the real binary and a headless Chromium. A1_BRIDGE and CHROMIUM name the two programs.

import assert from "node:assert/strict";
import { spawn, spawnSync } from "node:child_process";
import { once } from "node:events";
import { mkdtemp, readFile, rm, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { createInterface } from "node:readline";
import { after } from "node:test";
import { chromium } from "playwright-core";

const browser = await chromium.launch({
  executablePath: process.env.CHROMIUM,
  args: ["--disable-quic", "--disable-gpu"],
});
const scratch = await mkdtemp(`${tmpdir()}/a1-`);
after(async () => {
  await browser.close();
  await rm(scratch, { recursive: true });
});

export const directory = () => mkdtemp(`${scratch}/`);

export const move = (id, position, ...after) => ({
  cloud_step_id: id,
  capability: "move",
  params: { position },
  depends_on: after,
});

// Cleaning that outlasts any test, so that nothing races against its end.
export const LONG_PLAN = [
  {
    cloud_step_id: "clean",
    capability: "clean",
    params: { position: "거실", cleanMinTimeMs: 14_400_000 },
  },
  move("leave", "안방", "clean"),
];

/** Runs a1-bridge until the test ends, or until `kill`. `line` resolves to its first. */
export function start(test, ...args) {
  const stdio = ["pipe", "pipe", "inherit"];
  const env = { ...process.env, TMPDIR: scratch, RUST_LOG: "error" };
  const child = spawn(process.env.A1_BRIDGE, args, { stdio, env });
  const exit = once(child, "exit");
  const kill = () => child.kill("SIGKILL") && exit;
  test.after(kill);
  const line = Promise.race([once(createInterface(child.stdout), "line"), exit]);
  return {
    line: line.then(([text]) => text),
    kill,
    signal: (name) => child.kill(name),
    write: (message) => child.stdin.write(`${JSON.stringify(message)}\n`),
  };
}

/** For a command that should refuse to start. */
export const runToEnd = (...args) =>
  spawnSync(process.env.A1_BRIDGE, args, { encoding: "utf8", timeout: 30_000 });

/** A simulator and a bridge, each in a process of its own. `settings` are added to the bridge's. */
export async function startRobot(test, { cloud }, id, settings = "") {
  const folder = await directory();
  const endpoint = `unix:${folder}/sim.sock`;
  const agent = start(test, "sim", "--listen", endpoint, "--speed", "50");
  await writeFile(
    `${folder}/bridge.toml`,
    `device_id = "${id}"\nstate_dir = "state"\ncloud.url = "${cloud}"\n` +
      `device.endpoint = "${endpoint}"\n${settings}`,
  );
  return { agent, bridge: start(test, "run", "--config", `${folder}/bridge.toml`) };
}

function helpers(page, url) {
  const see = (selector, hasText) => page.locator(selector, { hasText }).first().waitFor();
  const click = (name) => page.getByRole("button", { name, exact: true }).click();
  const api = async (path, data) => {
    const method = data ? "POST" : "GET";
    const response = await page.request.fetch(`${url}/api/${path}`, { method, data });
    assert.ok(response.ok(), await response.text());
    return response.json();
  };
  return {
    page,
    see,
    click,
    api,
    /** Until the page shows the workflow that this has started. */
    async send() {
      const before = page.url();
      // The page takes the same plan within a second for a slip of the finger.
      if (page.sentAt) await page.waitForTimeout(Math.max(page.sentAt + 1100 - Date.now(), 1));
      await page.click("#send");
      await page.waitForURL((now) => now.href !== before && now.searchParams.has("workflow"));
      page.sentAt = Date.now();
    },
    async save() {
      const [download] = await Promise.all([page.waitForEvent("download"), click("Save")]);
      const text = await readFile(await download.path(), "utf8");
      return { name: download.suggestedFilename(), text };
    },
    upload: (name, text) =>
      page.setInputFiles("#file", { name, mimeType: "text/plain", buffer: Buffer.from(text) }),
    gone: (selector) => page.locator(selector).first().waitFor({ state: "detached" }),
    texts: (selector) => page.locator(selector).allTextContents(),
    runsOf: async (robot) => (await api(`state?robot=${robot}`)).robot.runs,
    goalIs: (state) => see("#goal .badge", state),
    stepIs: (id, state) => see(`[data-step="${id}"] .badge`, state),
    write: (plan) => page.fill("#plan", JSON.stringify(plan, null, 1)),
    happen: (happening) => api("fault", { robot: "a1-sim", fault: { happenings: [happening] } }),
    /** If SCREENSHOTS names a directory. */
    async shoot(name) {
      if (!process.env.SCREENSHOTS) return;
      for (const [width, height] of [
        [1280, 800],
        [375, 740],
        [1440, 900],
      ]) {
        await page.setViewportSize({ width, height });
        await page.waitForTimeout(450);
        await page.screenshot({
          path: `${process.env.SCREENSHOTS}/${name}-${width}.png`,
          fullPage: true,
        });
      }
    },
  };
}

/** A console of its own, and its page. Any script error or request to elsewhere fails the test. */
export async function open(test, ...options) {
  const record = await directory();
  const run = (at) => start(test, "console", "--listen", at, "--state-dir", record, ...options);
  let server = run("127.0.0.1:0");
  const { origin: url, host } = new URL((await server.line).split(/\s+/)[1]);
  const context = await browser.newContext({
    viewport: { width: 1440, height: 900 },
    reducedMotion: "reduce",
  });
  context.setDefaultTimeout(Number(process.env.PATIENCE_MS ?? 45_000));
  const problems = [];
  context.on("weberror", (error) => problems.push(error.error().stack));
  context.on("request", (it) => it.url().startsWith(url) || problems.push(it.url()));
  test.after(async () => {
    await context.close();
    assert.deepEqual(problems, []);
  });
  const newTab = async (address = url) => {
    const page = await context.newPage();
    await page.goto(address);
    return helpers(page, url);
  };
  return {
    ...(await newTab()),
    url,
    record,
    cloud: `ws://${host}/bridge`,
    newTab,
    signal: (name) => server.signal(name),
    kill: () => server.kill(),
    async restart() {
      await server.kill();
      server = run(host);
      await server.line;
    },
  };
}

/** With the console's own robot, ready for a plan. */
export async function ready(test, speed, ...options) {
  const app = await open(test, "--speed", `${speed}`, ...options);
  await app.see("#link", "connected");
  await app.see("#verdict", "Send: ");
  return app;
}

/** The same, in the middle of LONG_PLAN. */
export async function cleaning(test, speaker) {
  const app = await ready(test, 20);
  if (speaker) await app.page.selectOption("#speaker", speaker);
  await app.write(LONG_PLAN);
  await app.send();
  await app.see("#doing", "Purifying 거실");
  return app;
}

/** With no robot of its own, and one in processes that a test can stop. */
export async function remote(test, settings) {
  const app = await open(test, "--no-sim");
  const robot = await startRobot(test, app, "a1-0007", settings);
  await app.page.selectOption("#robot", "a1-0007");
  await app.see("#floor", "안방");
  await app.see("#link", "connected");
  return { ...app, ...robot };
}
