// The engines' load, and the list of work.

import { get, poll } from "./api.js";
import { badge, button, compact, html, update } from "./dom.js";

/**
 * @typedef {{url: string, state: string, model: string | null, cache_tokens: number | null, cache_in_use: number | null,
 *   running: number | null, waiting: number | null, error: import("./api.js").Failure | null}} Engine
 * @typedef {{name: string, labels: string[], tasks: number, engines: Engine[]}} Runner
 * @typedef {{id: string, name: string, status: string}} Row
 */

const MOST_ROWS = 500;
const [engines, jobs] = ["engines", "jobs"].map((id) => /** @type {HTMLElement} */ (document.getElementById(id)));
let limit = 50;

/** @param {AbortSignal} signal */
export function showSidebar(signal) {
  void poll(2000, signal, async () => {
    const found = /** @type {{engines: Engine[], runners: Runner[] | null}} */ (await get("engine", signal));
    update(engines, found, () =>
      found.runners === null
        ? found.engines.map((engine) => html("div", { class: "card" }, ...describe(engine)))
        : describeRunners(found.runners),
    );
  });
  void poll(1000, signal, async () => {
    const found = /** @type {{work: Row[], next_offset: number | null}} */ (await get(`work?limit=${limit}`, signal));
    if (location.hash === "" && found.work.length > 0) location.replace(`#${found.work[0].id}`);
    const hasMore = found.next_offset !== null && limit < MOST_ROWS;
    update(jobs, [found, location.hash], () => [
      ...found.work.map(link),
      hasMore && button("More", () => (limit += 50)),
    ]);
  });
}

/** @param {Engine} engine */
function describe({ url, state, model, cache_tokens: size, cache_in_use: used, running, waiting, error }) {
  return [
    html("p", {}, html("b", { class: state === "running" ? "good" : "bad" }, state), ` ${model ?? ""}`),
    html("p", { class: "faint" }, error?.message ?? url),
    running !== null && html("p", {}, `${running} running, ${waiting} waiting`),
    used !== null && html("meter", { value: used, "aria-label": "Cache in use" }),
    used !== null &&
      html("p", {}, `Cache: ${Math.round(used * 100)}% in use`, size !== null && `, of ${compact(size)} tokens`),
  ];
}

/** @param {Runner[]} runners */
function describeRunners(runners) {
  if (runners.length === 0) return [html("p", { class: "card bad" }, "No runner is connected.")];
  return runners.map(({ name, labels, tasks, engines }) => {
    const title = html("p", {}, html("b", {}, name), ` ${labels.join(", ")} · ${tasks} at work`);
    return html("div", { class: "card" }, title, ...engines.flatMap(describe));
  });
}

/** @param {Row} row */
function link({ id, name, status }) {
  const attributes = { href: `#${id}`, "aria-current": String(location.hash === `#${id}`) };
  return html(
    "a",
    attributes,
    name,
    html("br"),
    badge(status),
    html("span", { class: "faint" }, ` ${id.slice(0, 10)}`),
  );
}
