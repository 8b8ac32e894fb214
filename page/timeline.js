// A row for each task, coloured by what its time went on, with lines from the tasks that it waited for.

import { duration, html, svg, tone } from "./dom.js";

/**
 * @typedef {{parent: number | null, id: string, kind: string, name: string, detail: string, start_ms: number,
 *   end_ms: number, error: string | null, after: string[]}} Phase
 */

const [WIDTH, LEFT, RIGHT, TOP, ROW] = [1100, 210, 110, 24, 24];
const [MOST_ROWS, MOST_LINKS] = [300, 600];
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
  landing: "waiting to land",
};

/** @param {Phase[]} phases @param {Map<string, string>} statuses */
export function drawTimeline(phases, statuses) {
  const [root] = phases;
  const span = Math.max(root.end_ms - root.start_ms, 1);
  const x = (/** @type {number} */ ms) => LEFT + ((ms - root.start_ms) / span) * (WIDTH - LEFT - RIGHT);
  const all = phases.filter(({ kind }) => kind === "plan" || kind === "task");
  const bars = all.length > MOST_ROWS ? mostTelling(all, statuses) : all;
  const rows = new Map(bars.map((bar, row) => [bar.id, { bar, y: TOP + row * ROW + ROW / 2 }]));
  const height = TOP + bars.length * ROW;
  const chart = svg("svg", { viewBox: `0 0 ${WIDTH} ${height}`, class: "timeline", "aria-label": "Timeline" });

  for (const share of [0, 0.25, 0.5, 0.75, 1]) {
    const at = x(root.start_ms + share * span);
    chart.append(svg("line", { x1: at, x2: at, y1: TOP - 6, y2: height, class: "grid" }));
    chart.append(svg("text", { x: at, y: 12, "text-anchor": "middle", class: "faint" }, duration(share * span)));
  }
  const links = [...rows.values()].flatMap((to) => to.bar.after.map((id) => ({ from: rows.get(id), to })));
  for (const { from, to } of links.slice(0, MOST_LINKS)) {
    if (!from) continue;
    const start = x(Math.min(from.bar.end_ms, to.bar.start_ms)) - 4;
    chart.append(svg("path", { d: `M${start} ${from.y}V${to.y}H${x(to.bar.start_ms)}`, class: "link" }));
  }
  const parents = new Set(phases.map(({ parent }) => parent));
  const leaves = phases.filter(({ kind, id }, index) => !parents.has(index) && kind in MEANINGS && rows.has(id));
  for (const { id, kind, name, detail, start_ms, end_ms, error } of leaves) {
    const box = {
      x: x(start_ms),
      y: (rows.get(id)?.y ?? 0) - 7,
      width: Math.max(x(end_ms) - x(start_ms), 0.5),
      height: 14,
    };
    const title = svg(
      "title",
      {},
      `${name || MEANINGS[kind]} ${detail} (${duration(end_ms - start_ms)}) ${error ?? ""}`,
    );
    chart.append(svg("rect", { ...box, class: `mark ${error === "check_failed" ? "bad" : kind}` }, title));
  }
  for (const { bar, y } of rows.values()) {
    const [name, status] = [bar.parent === null ? bar.kind : bar.name, statuses.get(bar.id) ?? ""];
    const label = svg(
      "text",
      { x: 0, y: y + 4 },
      name.length > 30 ? `…${name.slice(-29)}` : name,
      svg("title", {}, name),
    );
    chart.append(svg("a", { href: `#${bar.id}` }, label));
    chart.append(svg("text", { x: WIDTH - RIGHT + 8, y: y + 4, class: tone(status) }, status.replaceAll("_", " ")));
  }
  const legend = Object.entries(MEANINGS)
    .filter(([kind]) => leaves.some((leaf) => leaf.kind === kind))
    .map(([kind, meaning]) => html("span", {}, html("span", { class: kind }, "■ "), meaning));
  const omitted = all.length > bars.length && `${all.length - bars.length} more tasks are not drawn.`;
  return [chart, html("div", { class: "row faint" }, ...legend, omitted)];
}

/** Failed and running tasks before the others, in the plan's order. @param {Phase[]} bars @param {Map<string, string>} statuses */
function mostTelling(bars, statuses) {
  const rank = (/** @type {Phase} */ bar) =>
    bar.parent === null ? -1 : ["bad", "busy", "good", "faint"].indexOf(tone(statuses.get(bar.id) ?? ""));
  const kept = new Set(bars.toSorted((a, b) => rank(a) - rank(b)).slice(0, MOST_ROWS));
  return bars.filter((bar) => kept.has(bar));
}
