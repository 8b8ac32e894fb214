// A task's steps as they happen, and the model's words as it writes them.

import { listen } from "./api.js";
import { badge, html, printable } from "./dom.js";

/**
 * @typedef {{event: "instructions" | "compacted" | "prompt" | "note", text: string}
 *   | {event: "reply", reasoning: string, text: string, calls: {name: string, arguments: string}[]}
 *   | {event: "tool_started", tool: string, brief: string}
 *   | {event: "tool_finished", ok: boolean, text: string}
 *   | {event: "check_started", command: string}
 *   | {event: "check_finished", check: import("./api.js").Check}
 *   | {event: "landed", branch: string}
 *   | {event: "finished", status: string, error: import("./api.js").Failure | null}} Step
 */

/** @param {HTMLElement} parent @param {string} id @param {AbortSignal} signal */
export function showTranscript(parent, id, signal) {
  const [steps, thinking, speaking] = [html("div"), html("pre", { class: "faint" }), html("pre")];
  parent.replaceChildren(steps, thinking, speaking);
  const [events, live] = [listen(`work/${id}/events`, signal), listen(`work/${id}/live`, signal)];
  events.addEventListener("message", ({ data }) => {
    const step = /** @type {Step} */ (JSON.parse(data));
    // The journal has the reply now, or its attempt has failed.
    if (["reply", "note", "finished"].includes(step.event))
      [thinking, speaking].forEach((words) => words.replaceChildren());
    keepingUp(() => steps.append(describe(step) ?? ""));
  });
  events.addEventListener("end", () => [events, live].forEach((source) => source.close()));
  live.addEventListener("message", ({ data }) => {
    const { reasoning, text } = /** @type {{reasoning: string, text: string}} */ (JSON.parse(data));
    keepingUp(() => (thinking.append(printable(reasoning)), speaking.append(printable(text))));
  });
}

/** Scrolls along for a reader who is at the end. @param {() => void} grow */
function keepingUp(grow) {
  const page = document.documentElement;
  const isAtEnd = scrollY > 0 && scrollY + innerHeight >= page.scrollHeight - 20;
  grow();
  if (isAtEnd) scrollTo(0, page.scrollHeight);
}

/** @param {string} title @param {string} text @param {string} tone */
const folded = (title, text, tone = "faint") =>
  html("details", {}, html("summary", { class: tone }, title), html("pre", {}, text));

/** @param {Step} step */
function describe(step) {
  switch (step.event) {
    case "instructions":
      return folded("Instructions", step.text);
    case "compacted":
      return folded("The conversation was compacted", step.text);
    case "prompt":
      return html("pre", { class: "said prompt" }, step.text);
    case "reply": {
      const calls = step.calls.map((call) => folded(`Call of ${call.name}`, call.arguments));
      return html(
        "div",
        { class: "said" },
        step.reasoning && folded("Thinking", step.reasoning),
        html("pre", {}, step.text),
        ...calls,
      );
    }
    case "tool_started":
      return html("pre", {}, html("b", {}, step.tool), ` ${step.brief}`);
    case "tool_finished":
      return folded(step.text.split("\n", 1)[0].slice(0, 120) || "Result", step.text, step.ok ? "faint" : "bad");
    case "check_started":
      return html("pre", {}, html("b", {}, "check"), ` ${step.command}`);
    case "check_finished":
      return html("pre", { class: step.check.passed ? "good" : "bad" }, step.check.digest ?? "The check passed.");
    case "landed":
      return html("p", {}, `Landed on ${step.branch}.`);
    case "note":
      return html("p", { class: "faint" }, step.text);
    case "finished":
      return html("p", {}, badge(step.status), ` ${step.error?.message ?? ""}`);
    default:
      return null;
  }
}
