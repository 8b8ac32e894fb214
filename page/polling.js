// Keeps views fresh, and says at the top of the page when that fails.

import { byId, render } from "./dom.js";
import { messageOf } from "./format.js";
import { prose } from "./widgets.js";

/** A slow refresh rests this many times as long as it took, to spare the daemon. */
const REST = 4;
const LONGEST_REST_MS = 10_000;

/** @type {Map<unknown, string>} */
const complaints = new Map();

/**
 * Runs `refresh` until `signal`, while the tab can be seen, and never twice at once.
 * The result asks for a run at once, and resolves when a run that began afterwards has ended.
 * @param {number} pauseMs @param {AbortSignal} signal @param {() => Promise<void>} refresh @returns {() => Promise<void>}
 */
export function poll(pauseMs, signal, refresh) {
  /** @type {(() => void)[]} */
  const waiting = [];
  let endPause = () => {};
  document.addEventListener("visibilitychange", () => endPause(), { signal });
  signal.addEventListener("abort", () => endPause());

  async function run() {
    while (!signal.aborted) {
      const served = waiting.splice(0);
      const began = performance.now();
      try {
        if (!document.hidden || served.length > 0) {
          await refresh();
          complain(refresh, null);
        }
      } catch (error) {
        if (!signal.aborted) complain(refresh, messageOf(error));
      }
      served.forEach((resolve) => resolve());
      if (waiting.length > 0 || signal.aborted) continue;
      await new Promise((resolve) => {
        endPause = () => resolve(null);
        setTimeout(resolve, Math.max(pauseMs, Math.min(REST * (performance.now() - began), LONGEST_REST_MS)));
      });
    }
    waiting.forEach((resolve) => resolve());
    complain(refresh, null);
  }
  // The caller has the result before its `refresh` first runs.
  queueMicrotask(run);

  return () =>
    new Promise((resolve) => {
      if (signal.aborted) return resolve();
      waiting.push(resolve);
      endPause();
    });
}

/** @param {unknown} source @param {string | null} text */
function complain(source, text) {
  if (text === null) complaints.delete(source);
  else complaints.set(source, text);
  render(byId("trouble"), prose([...new Set(complaints.values())].join(" ")));
  byId("trouble").hidden = complaints.size === 0;
}
