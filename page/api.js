// Talks to the daemon. docs/daemon.md has the routes.

import { explained } from "./format.js";
import { token } from "./token.js";

/** The daemon's answer to a request that it could not carry out. */
export class Refusal extends Error {
  /** @param {import("./shapes.js").Failure} failure */
  constructor(failure) {
    super(explained(failure));
    this.code = failure.code;
  }
}

/** @param {string} path @param {RequestInit} options */
async function request(path, options) {
  const headers = { authorization: `Bearer ${token()}` };
  // The browser's cache makes a request wait for any other with the same address.
  const response = await fetch(`/api/${path}`, { ...options, headers, cache: "no-store" }).catch(() => {
    throw new Error("The daemon doesn't answer. `brant page` starts it, and prints its address.");
  });
  if (response.ok) return response;
  if (response.status === 401) {
    throw new Error("This page needs the daemon's token. Open the address that `brant page` prints.");
  }
  throw new Refusal((await response.json()).error);
}

/** @template T @param {string} path @param {AbortSignal} signal @returns {Promise<T>} */
export const get = async (path, signal) => (await request(path, { signal })).json();

/** @param {string} path @param {AbortSignal} signal */
export const getText = async (path, signal) => (await request(path, { signal })).text();

/** @template T @param {string} path @param {object} body @param {AbortSignal} [signal] @returns {Promise<T>} */
export const post = async (path, body, signal) =>
  (await request(path, { method: "POST", body: JSON.stringify(body), signal })).json();

/** Server-sent events. Resolves when the stream breaks, or at `signal`.
 * @template T @param {string} path @param {AbortSignal} signal @param {(message: T) => void} hear */
export async function listen(path, signal, hear) {
  const source = new EventSource(`/api/${path}?token=${token()}`);
  source.onmessage = ({ data }) => hear(JSON.parse(data));
  await new Promise((resolve) => {
    source.onerror = resolve;
    signal.addEventListener("abort", resolve);
  });
  source.close();
}
