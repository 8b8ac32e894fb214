// What a plan needs of its user, most urgent first.

import { h } from "./dom.js";
import { count, sentence } from "./format.js";
import { button, copyButton, prose } from "./widgets.js";

const MOST_OPEN = 6;
/** @type {Record<string, string>} */
const TONES = { failure: "bad", goal: "bad", warning: "warned", upstream: "busy", branch: "busy" };

/**
 * @param {import("./watch.js").Watch} watch @param {import("./actions.js").Actions} actions
 * @param {(need: import("./shapes.js").Need) => void} showTasks
 */
export function needs({ work, overview, isRunning }, actions, showTasks) {
  if (!overview?.needs.length) return null;
  const items = overview.needs.map((need) => {
    const { kind, text, tasks, command } = need;
    return h(
      "li",
      { class: `need ${TONES[kind] ?? "faint"}` },
      h("p", {}, prose(sentence(text))),
      h(
        "div",
        { class: "row" },
        tasks.length > 0 && button(`Show ${count(tasks.length, "task")}`, () => showTasks(need)),
        !isRunning && remedy(need, work, actions),
        command && copyButton(command, "Copy command", command),
      ),
    );
  });
  const rest = items.slice(MOST_OPEN);
  return h(
    "section",
    { class: "needs" },
    h("h3", {}, "Needs you"),
    h("ul", {}, items.slice(0, MOST_OPEN)),
    rest.length > 0 && h("details", {}, h("summary", {}, `${rest.length} more`), h("ul", {}, rest)),
  );
}

/**
 * The button that does what the need's command does, if there is one.
 * @param {import("./shapes.js").Need} need @param {import("./shapes.js").Work} plan
 * @param {import("./actions.js").Actions} actions
 */
function remedy({ tasks, command }, plan, actions) {
  const options = { ignoresDoubleClick: true };
  if (command === `brant rebase ${plan.id}`) return button("Rebase", () => actions.correct(plan, "rebase"), options);
  if (command === `brant resume ${plan.id}`) return button("Resume", () => actions.resume(plan), options);
  const isRetry = command?.startsWith("brant retry ") && tasks.length > 0;
  return isRetry && button(tasks.length > 1 ? "Retry them" : "Retry it", () => actions.retryAll(tasks), options);
}
