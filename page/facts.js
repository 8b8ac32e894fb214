// How a task or plan stands: why it failed, where its work is, what has checked it, and what it cost.

import { h } from "./dom.js";
import { count, exact, explained, sentence } from "./format.js";
import { isFinished, isPlan } from "./shapes.js";
import { prose, tone } from "./widgets.js";

const MOST_OPEN_WARNINGS = 3;

/** @param {import("./shapes.js").Work} work */
export function facts(work) {
  const { error, branch, applied, check, usage, warnings } = work;
  const isUnchecked = branch !== null && check === null && isFinished(work.status);
  const pairs = [
    branch && fact("Branch", h("code", {}, branch), applied && ", and in your files"),
    !branch && applied && fact("Work", "in your files"),
    check && fact("Check", verdict(check)),
    isUnchecked && fact("Check", "none is recorded"),
    isPlan(work) && work.goal && fact("Goal", verdict(work.goal)),
    !isPlan(work) && work.attempts > 1 && fact("Attempts", exact(work.attempts)),
    usage.turns > 0 && fact("Cost", cost(usage)),
  ];
  const listed = warnings.map((warning) => h("p", { class: "warning" }, prose(sentence(warning))));
  return h(
    "div",
    { class: "facts" },
    error && h("p", { class: `notice ${tone(work.standing)}` }, prose(explained(error))),
    !isPlan(work) && work.is_removed && h("p", { class: "notice faint" }, "This task is no longer in its plan."),
    pairs.some(Boolean) && h("dl", {}, pairs),
    warnings.length > MOST_OPEN_WARNINGS
      ? h("details", {}, h("summary", { class: "warned" }, count(warnings.length, "warning")), listed)
      : listed,
  );
}

/** @param {string} name @param {import("./dom.js").Child[]} value */
const fact = (name, ...value) => h("div", {}, h("dt", {}, name), h("dd", {}, value));

/** @param {import("./shapes.js").Check} check */
const verdict = ({ command, passed }) => [
  h("b", { class: passed ? "good" : "bad" }, passed ? "passed " : "failed "),
  h("code", {}, command),
];

/** @param {import("./shapes.js").Usage} usage */
function cost({ turns, input_tokens, cached_tokens, output_tokens }) {
  const tokens = `${exact(input_tokens)} tokens in (${exact(cached_tokens)} cached), ${exact(output_tokens)} out`;
  return `${count(turns, "model call")}, ${tokens}`;
}
