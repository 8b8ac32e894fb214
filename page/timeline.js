// A row for each task, coloured by what its time went on, with lines from the tasks that it waited for.
// Only the marks stretch with the window: places are percentages, and the text keeps its size.

import { post } from "./api.js";
import { h, render } from "./dom.js";
import { Filter } from "./filter.js";
import { duration } from "./format.js";
import { badge } from "./widgets.js";

/**
 * @typedef {{kind: string, what: string, error: string | null, start_ms: number, end_ms: number, count: number}} Mark
 * @typedef {{id: string, name: string, standing: string, start_ms: number, end_ms: number, after: string[],
 *   marks: Mark[]}} Row
 * @typedef {{start_ms: number, end_ms: number, rows: Row[], paging: import("./shapes.js").Paging}} Timeline
 */

/** As in the style sheet. */
const ROW_PX = 26;
const MARK_PX = 14;
const MOST_LINKS = 600;
const TICKS = [0, 0.25, 0.5, 0.75, 1];
/** @type {Record<string, string>} */
const MEANINGS = {
  queue: "queue",
  retry: "retries",
  first_token: "first token",
  decode: "decoding",
  chat: "no reply yet",
  compact: "compacting",
  tool: "tools",
  check: "checks",
  failed_check: "failed checks",
  landing: "waiting to land",
};

/** @type {import("./work.js").Show} */
export function showTimeline(element, watch, signal) {
  /** @type {Timeline | undefined} */
  let timeline;
  const filter = new Filter(watch, "plan", () => {
    draw();
    void reload();
  });
  const reload = watch.follow(signal, async () => {
    timeline = await post(`page/${watch.id}/timeline`, filter.request, signal);
    draw();
  });
  watch.onChange(signal, () => filter.dependsOnOverview && reload(), "overview");

  function draw() {
    const rest = timeline && [legend(timeline), chart(timeline), filter.pager(timeline.paging)];
    render(element, filter.controls(timeline?.paging), rest);
  }
}

/** @param {Mark} mark */
const kindOf = ({ kind, error }) => (error === "check_failed" ? "failed_check" : kind);

/** @param {Timeline} timeline */
function legend({ rows }) {
  const present = new Set(rows.flatMap(({ marks }) => marks.map(kindOf)));
  const entries = Object.entries(MEANINGS).filter(([kind]) => present.has(kind));
  const keys = entries.map(([kind, meaning]) => h("span", {}, h("span", { class: `phase-${kind}` }, "■ "), meaning));
  return h("div", { class: "row legend faint" }, keys);
}

/** @param {Timeline} timeline */
function chart({ start_ms, end_ms, rows }) {
  const span = Math.max(end_ms - start_ms, 1);
  const share = (/** @type {number} */ ms) => `${((100 * ms) / span).toFixed(3)}%`;
  const x = (/** @type {number} */ ms) => share(ms - start_ms);
  const places = new Map(rows.map((row, place) => [row.id, { row, y: (place + 0.5) * ROW_PX }]));

  const grid = TICKS.map((tick) => share(tick * span)).map((at) =>
    h("line", { x1: at, x2: at, y1: 0, y2: "100%", class: "grid" }),
  );
  const waits = [...places.values()].flatMap((to) => to.row.after.map((id) => ({ from: places.get(id), to })));
  const links = waits.slice(0, MOST_LINKS).map(({ from, to }) => {
    if (!from) return null;
    const corner = x(Math.min(from.row.end_ms, to.row.start_ms));
    const down = h("line", { x1: corner, x2: corner, y1: from.y, y2: to.y });
    return h("g", { class: "link" }, down, h("line", { x1: corner, x2: x(to.row.start_ms), y1: to.y, y2: to.y }));
  });
  const lanes = [...places.values()].map(({ row, y }) => {
    const boxes = row.marks.map((mark) => {
      const width = share(Math.max(Math.min(mark.end_ms, end_ms) - mark.start_ms, span / 2000));
      const box = { x: x(mark.start_ms), y: y - MARK_PX / 2, width, height: MARK_PX };
      return h("rect", { ...box, class: `mark phase-${kindOf(mark)}` }, h("title", {}, describe(mark)));
    });
    return h("g", { key: row.id }, boxes);
  });

  const axis = TICKS.map((tick) => h("span", { style: `left: ${100 * tick}%` }, duration(tick * span)));
  const names = rows.map(({ id, name }) => h("a", { key: id, href: `#${id}`, title: name }, h("bdi", {}, name)));
  const statuses = rows.map(({ id, standing }) => h("div", { key: id }, badge(standing)));
  return h(
    "div",
    { class: "timeline" },
    h("div", { class: "axis faint" }, axis),
    h("div", { class: "names" }, names),
    h("svg", { height: rows.length * ROW_PX, role: "img", "aria-label": "Timeline" }, grid, links, lanes),
    h("div", { class: "statuses" }, statuses),
  );
}

/** @param {Mark} mark */
function describe({ kind, what, error, start_ms, end_ms, count }) {
  const others = count > 1 && `and ${count - 1} shorter steps`;
  return [what || MEANINGS[kind], others, `(${duration(end_ms - start_ms)})`, error].filter(Boolean).join(" ");
}
