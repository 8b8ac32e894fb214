// An optimisation's curve, and its candidates under their parents.

import { badge, html, svg, tone } from "./dom.js";

/**
 * @typedef {{id: string, generation: number, parent: string | null, hypothesis: string, verdict: string,
 *   fitness: number | null, reason: string | null}} Candidate
 * @typedef {{metric: string, lower_is_better: boolean, baseline: number | null, best: number | null,
 *   candidates: Candidate[]}} Evolution
 */

const [WIDTH, HEIGHT, LEFT, MARGIN] = [1100, 220, 90, 24];

const figure = (/** @type {number | null} */ value) =>
  value?.toLocaleString("en", { maximumSignificantDigits: 5 }) ?? "–";

/** @param {Evolution} evolution */
export function drawEvolution({ metric, lower_is_better, baseline, best, candidates }) {
  const heading = `${metric}: from ${figure(baseline)} to ${figure(best)} (${lower_is_better ? "lower" : "higher"} is better)`;
  const header = html("tr", {}, ...["Candidate", "Verdict", metric, "Why"].map((name) => html("th", {}, name)));
  return [
    html("h3", {}, heading),
    baseline !== null && curve(baseline, candidates),
    html("table", { class: "lineage" }, header, ...lineage(candidates, null, 0)),
  ];
}

/** @param {number} baseline @param {Candidate[]} candidates */
function curve(baseline, candidates) {
  const values = [baseline, ...candidates.flatMap(({ fitness }) => fitness ?? [])];
  const [low, high, last] = [Math.min(...values), Math.max(...values), candidates.at(-1)?.generation ?? 1];
  const x = (/** @type {number} */ generation) => LEFT + (generation / last) * (WIDTH - LEFT - 2 * MARGIN);
  const y = (/** @type {number} */ value) =>
    HEIGHT - 1.5 * MARGIN - ((value - low) / (high - low || 1)) * (HEIGHT - 2 * MARGIN);
  const chart = svg("svg", { viewBox: `0 0 ${WIDTH} ${HEIGHT}`, "aria-label": "The metric, by generation" });
  for (const value of new Set([low, high])) {
    chart.append(svg("line", { x1: LEFT, x2: x(last), y1: y(value), y2: y(value), class: "grid" }));
    chart.append(svg("text", { x: LEFT - 10, y: y(value) + 4, "text-anchor": "end", class: "faint" }, figure(value)));
  }
  for (let generation = 0; generation <= last; generation += Math.ceil(last / 10)) {
    const label = generation === 0 ? "baseline" : `generation ${generation}`;
    chart.append(svg("text", { x: x(generation), y: HEIGHT - 8, "text-anchor": "middle", class: "faint" }, label));
  }
  let path = `M${x(0)} ${y(baseline)}`;
  for (const { id, generation, fitness, verdict, hypothesis } of candidates) {
    if (fitness === null) continue;
    if (verdict === "accepted") path += `H${x(generation)}V${y(fitness)}`;
    const dot = { cx: x(generation), cy: y(fitness), r: 5, class: `mark ${tone(verdict)}` };
    chart.append(
      svg("a", { href: `#${id}` }, svg("circle", dot, svg("title", {}, `${figure(fitness)}: ${hypothesis}`))),
    );
  }
  chart.append(svg("path", { d: `${path}H${x(last)}`, class: "curve" }));
  return chart;
}

/** @param {Candidate[]} candidates @param {string | null} parent @param {number} depth @returns {HTMLElement[]} */
function lineage(candidates, parent, depth) {
  return candidates
    .filter((candidate) => candidate.parent === parent)
    .flatMap(({ id, hypothesis, verdict, fitness, reason }) => {
      const name = html("td", {}, depth > 0 && "└ ", html("a", { href: `#${id}` }, hypothesis || id));
      name.style.paddingLeft = `${Math.min(depth, 12) * 16}px`;
      const cells = [badge(verdict), figure(fitness), reason].map((cell) => html("td", {}, cell));
      return [html("tr", {}, name, ...cells), ...lineage(candidates, id, depth + 1)];
    });
}
