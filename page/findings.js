// Each sweep's rounds, and the findings that remain.

import { addressOf } from "./address.js";
import { h, render } from "./dom.js";
import { count, exact } from "./format.js";
import { aside, prose } from "./widgets.js";

/** @type {import("./work.js").Show} */
export function showFindings(element, watch, signal) {
  const draw = () =>
    render(
      element,
      watch.overview?.sweeps.map((sweep) => describe(watch.id, sweep)),
    );
  watch.onChange(signal, draw, "overview");
  draw();
}

/** @param {string} plan @param {import("./shapes.js").Sweep} sweep */
function describe(plan, { id, name, source, rounds, left_count, left }) {
  const most = Math.max(1, ...rounds.map(({ findings }) => findings));
  const roundRows = rounds.map(({ round, tasks, findings }) => [
    exact(round),
    exact(tasks),
    [h("span", { class: "bar", style: `width: ${(70 * findings) / most}%` }), exact(findings)],
  ]);
  const leftRows = left.map(({ path, line, message }) => [
    h("a", { href: addressOf(plan, "tasks", { search: path }) }, h("code", {}, line ? `${path}:${line}` : path)),
    h("pre", {}, message),
  ]);
  return h(
    "section",
    { key: id, class: "sweep" },
    h("h3", {}, h("a", { href: `#${id}` }, name)),
    h("p", { class: "faint" }, "From ", prose(source)),
    rounds.length > 0 ? table("rounds", ["Round", "Tasks", "Findings"], roundRows) : aside("It has had no round."),
    left_count > 0 && [
      h("h3", {}, `${count(left_count, "finding")} left`),
      table("left", ["Where", "Message"], leftRows),
      left_count > left.length && aside(`These are the first ${exact(left.length)}.`),
    ],
  );
}

/** @param {string} kind @param {string[]} headings @param {import("./dom.js").Child[][]} rows */
function table(kind, headings, rows) {
  const row = (/** @type {string} */ tag, /** @type {import("./dom.js").Child[]} */ cells) =>
    h("tr", {}, ...cells.map((cell) => h(tag, {}, cell)));
  const body = rows.map((cells) => row("td", cells));
  return h("table", { class: kind }, h("thead", {}, row("th", headings)), h("tbody", {}, body));
}
