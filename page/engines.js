// The load of each engine, or of each runner.

import { get } from "./api.js";
import { h, render } from "./dom.js";
import { count, exact, messageOf } from "./format.js";
import { poll } from "./polling.js";
import { prose } from "./widgets.js";
import { subscribe } from "./windows.js";

/**
 * @typedef {{url: string, state: string, model: string | null, cache_tokens: number | null, cache_in_use: number | null,
 *   running: number | null, waiting: number | null, error: import("./shapes.js").Failure | null}} Engine
 * @typedef {{name: string, labels: string[], tasks: number, engines: Engine[]}} Runner
 * @typedef {{engines: Engine[], runners: Runner[] | null} | {trouble: string}} Report
 */

/** The daemon may watch a busy engine for ten seconds before it answers. */
const REPORTS = {
  name: "engines",
  repeatsLatest: true,
  /** @param {(report: Report) => void} publish @param {AbortSignal} turn */
  produce(publish, turn) {
    poll(2000, turn, () => get("engine", turn).then(publish, (error) => publish({ trouble: messageOf(error) })));
  },
};

/** @param {HTMLElement} element @param {AbortSignal} signal */
export function showEngines(element, signal) {
  subscribe(REPORTS, signal, (report) => render(element, cards(report)));
}

/** @param {Report} report */
function cards(report) {
  if ("trouble" in report) return h("p", { class: "card faint" }, prose(report.trouble));
  if (report.runners === null) return report.engines.map((engine) => h("div", { class: "card" }, describe(engine)));
  if (report.runners.length === 0) return h("p", { class: "card bad" }, "No runner is connected.");
  return report.runners.map(({ name, labels, tasks, engines }) =>
    h(
      "div",
      { key: name, class: "card runner" },
      h("p", {}, h("b", {}, name), ` · ${count(tasks, "task")} at work`),
      labels.length > 0 && h("p", { class: "faint" }, labels.join(", ")),
      engines.map(describe),
    ),
  );
}

/** @param {Engine} engine */
function describe({ url, state, model, cache_tokens: size, cache_in_use: used, running, waiting, error }) {
  return [
    h("p", {}, h("b", { class: `status ${state === "running" ? "good" : "bad"}` }, state), ` ${model ?? "engine"}`),
    h("p", { class: "faint" }, error?.message ?? url),
    running !== null && h("p", {}, `${exact(running)} running, ${exact(waiting ?? 0)} waiting`),
    used !== null && [
      h("meter", { value: used, "aria-label": "Cache in use" }),
      h("p", {}, `Cache: ${Math.round(used * 100)}%`, size !== null && ` of ${count(size, "token")}`),
    ],
  ];
}
