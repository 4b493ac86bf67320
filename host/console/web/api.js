// Talks to the console, with the token that the page's address gave.

import { recall, remember } from "./memory.js";

const PATIENCE_MS = 3000;
/** Longer than the console takes a click for, so that nothing starts after the page gave up. */
const COMMAND_PATIENCE_MS = 7000;
const PRINTABLE = /^[!-~]+$/;

function decoded(text) {
  try {
    return decodeURIComponent(text);
  } catch {
    return text;
  }
}

// A fragment never reaches a server or its logs, so that is where the token goes.
const givenToken = () => location.hash.match(/^#token=(.*)/)?.[1];

/** A browser escapes some letters in an address and leaves `%` alone, so each reading is tried. */
function tokens() {
  const given = givenToken();
  if (given === undefined) return [recall("token")];
  if (!PRINTABLE.test(decoded(given)) && !given.match(/%[0-7]/)) {
    throw new Error("The token in the address is wrong: a token is one word of printable ASCII.");
  }
  return [...new Set([given, given.replace(/%(22|3C|3E|60)/g, decoded), decoded(given)])].filter(
    (token) => PRINTABLE.test(token),
  );
}

/** The address can then be shared without the token. */
function keep(token) {
  if (givenToken() === undefined) return;
  remember("token", token);
  history.replaceState(null, "", location.pathname + location.search);
}

async function request(path, body, token, patience) {
  try {
    const response = await fetch(`api/${path}`, {
      method: body === undefined ? "GET" : "POST",
      body: body instanceof Blob ? body : JSON.stringify(body),
      headers: {
        "Content-Type": "application/json",
        ...(token && { Authorization: `Bearer ${token}` }),
      },
      signal: AbortSignal.timeout(patience),
    });
    return { status: response.status, text: await response.text() };
  } catch (cause) {
    throw new NoAnswer("The console does not answer. Is it still running?", { cause });
  }
}

export class NoAnswer extends Error {}

/** A GET, or with `body` a POST. A refusal becomes an error with the server's words. */
export async function api(
  path,
  body,
  patience = body === undefined ? PATIENCE_MS : COMMAND_PATIENCE_MS,
) {
  for (const token of tokens()) {
    const { status, text } = await request(path, body, token, patience);
    if (status === 401) continue;
    keep(token);
    if (status !== 200) throw new Error(text);
    return JSON.parse(text);
  }
  throw new Error(
    givenToken() === undefined
      ? "This console needs a token. Add #token=YOUR_TOKEN to this page's address."
      : "The token in the address is wrong. Copy it again from the console's token file.",
  );
}
