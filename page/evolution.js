// An optimisation's curve, and its candidates under their parents. The daemon spells the figures.

import { h, render } from "./dom.js";
import { isPlan } from "./shapes.js";
import { badge, prose, tone } from "./widgets.js";

/**
 * @typedef {import("./shapes.js").Candidate} Candidate
 * @typedef {import("./shapes.js").Figure} Figure
 */

const HEIGHT_PX = 180;
const MOST_TICKS = 8;

/** @type {import("./work.js").Show} */
export function showEvolution(element, watch, signal) {
  const draw = () => render(element, isPlan(watch.work) && watch.work.evolution && describe(watch.work.evolution));
  watch.onChange(signal, draw);
  draw();
}

/** @param {Figure | null} figure */
const textOf = (figure) => figure?.text ?? "–";

/** @param {import("./shapes.js").Evolution} evolution */
function describe({ metric, lower_is_better, baseline, best, interval, candidates }) {
  const direction = `${lower_is_better ? "Lower" : "Higher"} is better.`;
  const spread = interval && interval[0] !== interval[1] && ` The 95% interval is ${interval[0]} to ${interval[1]}.`;
  const headings = ["Candidate", "Verdict", metric, "Why"].map((name) => h("th", { scope: "col" }, name));
  const body = h("tbody", {}, lineage(candidates, null, 0));
  return [
    h("h3", {}, `${metric}: from ${textOf(baseline)} to ${textOf(best)}`),
    h("p", { class: "faint" }, direction, spread),
    baseline && curve(baseline, candidates),
    h("table", { class: "lineage" }, h("thead", {}, h("tr", {}, headings)), body),
  ];
}

/** Places along the width are percentages, so that the text keeps its size. @param {Figure} baseline @param {Candidate[]} candidates */
function curve(baseline, candidates) {
  const figures = [baseline, ...candidates.flatMap(({ fitness }) => fitness ?? [])].sort((a, b) => a.value - b.value);
  const low = figures[0];
  const high = figures[figures.length - 1];
  const last = candidates.at(-1)?.generation ?? 1;
  const x = (/** @type {number} */ generation) => `${(100 * generation) / last}%`;
  const y = (/** @type {Figure} */ { value }) => HEIGHT_PX * (1 - (value - low.value) / (high.value - low.value || 1));

  const levels = (low.value === high.value ? [low] : [low, high]).map((figure) => [
    h("line", { x1: 0, x2: "100%", y1: y(figure), y2: y(figure), class: "grid" }),
    h("text", { x: -12, y: y(figure) + 4, "text-anchor": "end", class: "faint" }, figure.text),
  ]);
  const ticks = [];
  for (let generation = 0; generation <= last; generation += Math.ceil(last / MOST_TICKS)) {
    const place = { x: x(generation), y: HEIGHT_PX + 22, "text-anchor": "middle", class: "faint" };
    ticks.push(h("text", place, generation === 0 ? "baseline" : String(generation)));
  }

  const steps = [];
  let corner = { x: x(0), y: y(baseline) };
  for (const { generation, fitness, verdict } of candidates) {
    if (verdict !== "accepted" || !fitness) continue;
    const next = { x: x(generation), y: y(fitness) };
    steps.push(h("line", { x1: corner.x, x2: next.x, y1: corner.y, y2: corner.y }));
    steps.push(h("line", { x1: next.x, x2: next.x, y1: corner.y, y2: next.y }));
    corner = next;
  }
  steps.push(h("line", { x1: corner.x, x2: "100%", y1: corner.y, y2: corner.y }));

  const dots = candidates.map(({ id, generation, fitness, verdict, hypothesis }) => {
    if (!fitness) return null;
    const dot = { cx: x(generation), cy: y(fitness), r: 5, class: `mark ${tone(verdict)}` };
    return h("a", { key: id, href: `#${id}` }, h("circle", dot, h("title", {}, `${fitness.text}: ${hypothesis}`)));
  });
  const frame = { height: HEIGHT_PX, "aria-label": "The metric, by generation" };
  const margin = `padding-left: ${Math.max(low.text.length, high.text.length, 3) + 3}ch`;
  return h(
    "div",
    { class: "chart", style: margin },
    h("svg", frame, levels, ticks, h("g", { class: "curve" }, steps), dots),
  );
}

/** @param {Candidate[]} candidates @param {string | null} parent @param {number} depth @returns {import("./dom.js").Child[]} */
function lineage(candidates, parent, depth) {
  return candidates
    .filter((candidate) => candidate.parent === parent)
    .flatMap(({ id, hypothesis, verdict, fitness, reason }) => {
      const indent = `padding-left: ${Math.min(depth, 12) * 12}px`;
      const name = h("td", { style: indent }, depth > 0 && "└ ", h("a", { href: `#${id}` }, hypothesis || id));
      const cells = [badge(verdict), textOf(fitness), prose(reason ?? "")].map((cell) => h("td", {}, cell));
      return [h("tr", { key: id }, name, cells), ...lineage(candidates, id, depth + 1)];
    });
}
