// The latest runs of declared tools.

import { get, poll } from "./api.js";
import { duration, fill, html } from "./dom.js";

/** @typedef {{tool: string, at_ms: number, result: {ok: boolean, timing_ms: number, error: {message: string} | null}}} Run */

/** @param {HTMLElement} main @param {AbortSignal} signal */
export function showToolRuns(main, signal) {
  const list = html("div", {}, html("p", { class: "faint" }, "No declared tool has run."));
  fill(main, [html("h2", {}, "Declared tools' runs"), list]);
  /** @type {Map<string, HTMLElement>} Kept, so that an open one stays open. */
  const cards = new Map();
  void poll(2000, signal, async () => {
    const { runs } = /** @type {{runs: Run[]}} */ (await get("tool-runs", signal));
    for (const run of runs.reverse()) {
      const key = JSON.stringify(run);
      if (cards.has(key)) continue;
      if (cards.size === 0) list.replaceChildren();
      const card = describe(run);
      cards.set(key, card);
      list.prepend(card);
    }
  });
}

/** @param {Run} run */
function describe({ tool, at_ms, result }) {
  const verdict = html("span", { class: result.ok ? "good" : "bad" }, ` ${result.error?.message ?? "ok"} `);
  const when = html("span", { class: "faint" }, `${duration(result.timing_ms)}, ${new Date(at_ms).toLocaleString()}`);
  const summary = html("summary", {}, html("b", {}, tool), verdict, when);
  return html("details", { class: "card" }, summary, html("pre", {}, JSON.stringify(result, null, 2)));
}
