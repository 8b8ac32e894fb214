// Talks to the daemon. docs/daemon.md has the routes, and docs/outcomes.md the shapes.

import { printable } from "./dom.js";

/** @typedef {{code: string, message: string, hint: string}} Failure */
/** @typedef {{turns: number, input_tokens: number, cached_tokens: number, output_tokens: number}} Usage */
/** @typedef {{command: string, passed: boolean, digest: string | null}} Check */

const trouble = /** @type {HTMLElement} */ (document.getElementById("trouble"));

/** Moves a token from the address into this tab's storage. */
export function takeToken() {
  const given = /^#token=(\w+)$/.exec(location.hash)?.[1];
  if (given === undefined) return;
  sessionStorage.setItem("token", given);
  history.replaceState(null, "", "/");
}

const token = () => sessionStorage.getItem("token") ?? "";

/** @param {string} path @param {RequestInit} options */
async function request(path, options) {
  const response = await fetch(`/api/${path}`, { ...options, headers: { authorization: `Bearer ${token()}` } }).catch(
    () => {
      throw new Error("The daemon doesn't answer. `brant page` starts it, and prints its address.");
    },
  );
  if (response.ok) return response;
  if (response.status === 401)
    throw new Error("This page needs the daemon's token. Open the address that `brant page` prints.");
  const { error } = /** @type {{error: Failure}} */ (await response.json());
  throw new Error(`${error.message}. ${error.hint}`);
}

/** @param {string} path @param {AbortSignal} signal @returns {Promise<unknown>} */
export const get = async (path, signal) => (await request(path, { signal })).json();

/** @param {string} path @param {AbortSignal} signal */
export const getText = async (path, signal) => (await request(path, { signal })).text();

/** @param {string} path @param {object} body @returns {Promise<unknown>} */
export const post = async (path, body) => (await request(path, { method: "POST", body: JSON.stringify(body) })).json();

/** Server-sent events, until `signal`. @param {string} path @param {AbortSignal} signal */
export function listen(path, signal) {
  const source = new EventSource(`/api/${path}?token=${token()}`);
  signal.addEventListener("abort", () => source.close());
  return source;
}

/** @type {Map<unknown, string>} */
const complaints = new Map();

/** @param {unknown} source @param {string | null} text */
function complain(source, text) {
  if (text === null) complaints.delete(source);
  else complaints.set(source, text);
  trouble.textContent = printable([...new Set(complaints.values())].join(" "));
  trouble.hidden = complaints.size === 0;
}

/**
 * Runs `refresh` until `signal`, while the tab can be seen. A slow one runs less often, to spare the daemon.
 * @param {number} pauseMs @param {AbortSignal} signal @param {() => Promise<void>} refresh
 */
export async function poll(pauseMs, signal, refresh) {
  while (!signal.aborted) {
    const began = performance.now();
    try {
      if (!document.hidden) await refresh();
      complain(refresh, null);
    } catch (error) {
      if (!signal.aborted) complain(refresh, error instanceof Error ? error.message : String(error));
    }
    await new Promise((resolve) =>
      setTimeout(resolve, Math.max(pauseMs, Math.min(4 * (performance.now() - began), 10_000))),
    );
  }
  complain(refresh, null);
}
