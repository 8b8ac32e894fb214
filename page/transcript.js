// A task's steps as they happen, and the model's words as it writes them.

import { get } from "./api.js";
import { h, render } from "./dom.js";
import { count, sentence } from "./format.js";
import { keepingUp } from "./scrolling.js";
import { isFinished } from "./shapes.js";
import { aside, badge, button, prose, time } from "./widgets.js";
import { hearWords } from "./words.js";

/**
 * @typedef {{seq: number, at_ms: number} & ({event: "started", base: string}
 *   | {event: "instructions" | "compacted" | "prompt" | "note", text: string}
 *   | {event: "reply", reasoning: string, text: string, calls: {name: string, arguments: string}[]}
 *   | {event: "tool_started", tool: string, brief: string}
 *   | {event: "tool_finished", ok: boolean, text: string}
 *   | {event: "check_started", command: string}
 *   | {event: "check_finished", check: import("./shapes.js").Check}
 *   | {event: "landed", branch: string}
 *   | {event: "finished", status: string, error: import("./shapes.js").Failure | null})} Step
 */

/** @type {import("./work.js").Show} */
export function showTranscript(element, watch, signal, actions) {
  /** @type {import("./dom.js").Child[]} */
  const described = [];
  let cursor = 0;
  let turns = 0;

  const reload = watch.follow(signal, async () => {
    for (;;) {
      const { steps } = /** @type {{steps: Step[]}} */ (await get(`page/${watch.id}/steps?after=${cursor}`, signal));
      if (steps.length === 0) return draw();
      for (const step of steps) described.push(step.event === "reply" && turnHeading(++turns), describe(step));
      cursor = steps[steps.length - 1].seq;
    }
  });

  /** @type {import("./dom.js").Props["mount"]} */
  const mount = (words, ended) =>
    hearWords(watch.id, ended, ({ reasoning, text }) => {
      if (!reasoning && !text) void reload();
      keepingUp(() => render(words, h("pre", { class: "faint" }, reasoning), h("pre", {}, text)));
    });

  /** @param {number} turn */
  function turnHeading(turn) {
    const options = { class: "plain", "aria-label": `Fork after turn ${turn}` };
    const fork = button("Fork", () => actions.fork(watch.work, turn), options);
    return h("div", { class: "turn faint" }, `Turn ${turn}`, fork);
  }

  function draw() {
    const isWriting = watch.work.kind === "prompt" && !isFinished(watch.work.status);
    const steps = cursor === 0 ? aside("It has not begun.") : h("div", { class: "steps" }, described);
    keepingUp(() => render(element, steps, isWriting && h("div", { class: "words", mount })));
  }
}

/** @param {string} title @param {string} text @param {string} tone */
const folded = (title, text, tone = "faint") =>
  h("details", {}, h("summary", { class: tone }, title), h("pre", { class: "output" }, text));

/** @param {string} output */
function gist(output) {
  const lines = output.trim().split("\n");
  return (lines[0].slice(0, 120) || "No output") + (lines.length > 1 ? ` … (${count(lines.length, "line")})` : "");
}

/** @param {Step} step */
function describe(step) {
  switch (step.event) {
    case "started":
      return h("p", { class: "milestone faint" }, time(step.at_ms), ` · started from ${step.base.slice(0, 10)}`);
    case "instructions":
      return folded("Instructions", step.text);
    case "compacted":
      return folded("The conversation began again from this", step.text);
    case "prompt":
      return h("pre", { class: "said prompt" }, step.text);
    case "reply":
      return h(
        "div",
        { class: "said" },
        step.reasoning && folded("Thinking", step.reasoning),
        step.text && h("pre", {}, step.text),
        step.calls.map((call) => folded(`Call of ${call.name}`, call.arguments)),
      );
    case "tool_started":
      return h("pre", {}, h("b", {}, step.tool), ` ${step.brief}`);
    case "tool_finished":
      return folded(gist(step.text), step.text, step.ok ? "faint" : "bad");
    case "check_started":
      return h("pre", {}, h("b", {}, "check"), ` ${step.command}`);
    case "check_finished": {
      const { passed, digest } = step.check;
      return h("pre", { class: passed ? "good" : "bad" }, passed ? "The check passed." : digest || "The check failed.");
    }
    case "landed":
      return h("p", {}, "Landed on ", h("code", {}, step.branch), ".");
    case "note":
      return h("p", { class: "faint" }, prose(step.text));
    case "finished": {
      const status = step.error?.code === "rejected" ? "rejected" : step.status;
      const why = step.error && [" ", prose(sentence(step.error.message))];
      return h("p", {}, h("span", { class: "faint" }, time(step.at_ms), " · "), badge(status), why);
    }
    default:
      return null;
  }
}
