// The latest runs of declared tools.

import { get } from "./api.js";
import { h, render } from "./dom.js";
import { duration } from "./format.js";
import { poll } from "./polling.js";
import { aside, time } from "./widgets.js";

/** @typedef {{tool: string, at_ms: number, result: {ok: boolean, timing_ms: number, error: {message: string} | null}}} Run */

/** @param {HTMLElement} element @param {AbortSignal} signal */
export function showToolRuns(element, signal) {
  poll(2000, signal, async () => {
    const { runs } = /** @type {{runs: Run[]}} */ (await get("tool-runs", signal));
    render(
      element,
      h("header", {}, h("div", { class: "title" }, h("h2", {}, "Declared tools' runs"))),
      h("div", { class: "content" }, runs.length === 0 ? aside("No declared tool has run.") : runs.map(describe)),
    );
  });
}

/** @param {Run} run */
function describe({ tool, at_ms, result }) {
  const text = JSON.stringify(result, null, 2);
  const verdict = h("span", { class: result.ok ? "good" : "bad" }, ` ${result.error?.message ?? "ok"} `);
  const when = h("span", { class: "faint" }, `${duration(result.timing_ms)}, `, time(at_ms));
  const summary = h("summary", {}, h("b", {}, tool), verdict, when);
  return h("details", { key: `${at_ms} ${text}`, class: "card" }, summary, h("pre", {}, text));
}
