// What can be done with a task or plan. One action runs at a time, and its answer says what the daemon reported.

import { addressOf } from "./address.js";
import { post, Refusal } from "./api.js";
import { ask, closeDialog, ignoreDoubleClick } from "./dialog.js";
import { h } from "./dom.js";
import { count, messageOf, someOf, spelt } from "./format.js";
import { followProgress } from "./progress.js";
import * as questions from "./questions.js";
import { isFinished, isPlan, jobOf } from "./shapes.js";
import { button, prose, tone } from "./widgets.js";

/**
 * @typedef {import("./shapes.js").Work} Work
 * @typedef {() => {text: string, tone: string}} Answer It is asked again at each drawing, so that it stays true.
 */

/** @param {string} text @param {string} tone @returns {Answer} */
const saying = (text, tone) => () => ({ text, tone });

export class Actions {
  #watch;
  #redraw;
  #signal;
  /** It ends when the next action begins. */
  #action = new AbortController();
  #isBusy = false;
  /** @type {Answer | null} */
  #answer = null;

  /** @param {import("./watch.js").Watch} watch @param {() => void} redraw @param {AbortSignal} signal */
  constructor(watch, redraw, signal) {
    this.#watch = watch;
    this.#redraw = redraw;
    this.#signal = signal;
    signal.addEventListener("abort", closeDialog);
  }

  /** @param {Work} work The watched work, or one of its tasks. */
  buttons(work) {
    const offered = this.#offered(work).map(({ label, title, act, isPrimary }) => {
      const options = { key: label, title, class: isPrimary && "primary", ignoresDoubleClick: true };
      // Only the heading is drawn again when an action begins and ends.
      const isUnavailable = this.#isBusy && work === this.#watch.work;
      return button(label, () => this.#isBusy || act(), { ...options, isUnavailable });
    });
    return h("div", { class: "actions" }, offered);
  }

  /** @param {Work} work */
  steering(work) {
    if (work.kind !== "prompt" || isFinished(work.status)) return null;
    /** @param {SubmitEvent & {target: HTMLFormElement}} event */
    const onsubmit = (event) => {
      event.preventDefault();
      const box = /** @type {HTMLInputElement} */ (event.target.elements.namedItem("text"));
      if (!this.#isBusy) void this.#report(() => this.#steer(work, box));
    };
    return h(
      "form",
      { class: "row steering", onsubmit },
      h("input", { name: "text", placeholder: "Tell the worker something", "aria-label": "Steering", required: true }),
      h("button", { "aria-disabled": this.#isBusy && "true", onclick: ignoreDoubleClick }, "Steer"),
    );
  }

  answer() {
    const answer = this.#answer?.();
    const dismiss = () => {
      this.#answer = null;
      this.#redraw();
    };
    const close = button("×", dismiss, { "aria-label": "Dismiss", class: "plain" });
    const said = answer && h("div", { class: `notice answer ${answer.tone}` }, h("p", {}, prose(answer.text)), close);
    return h("div", { role: "status" }, said);
  }

  /** @param {Work} work @param {"retry" | "reject" | "settle" | "rebase"} correction */
  correct(work, correction) {
    const request = async (/** @type {object} */ answers) => {
      await post(`work/${work.id}/${correction}`, answers);
      return this.#progress(`Asked to ${correction} ${questions.nameOf(work)}.`, isPlan(work) ? [] : [work.id]);
    };
    ask(questions[correction](work), (answers) => this.#run(() => request(answers)));
  }

  /** @param {string[]} ids Tasks of the watched plan, which get the same hint. */
  retryAll(ids) {
    const request = async (/** @type {object} */ answers) => {
      await post("work", { correction: { retry: { ids, ...answers } } });
      return this.#progress(`Asked to retry ${count(ids.length, "task")}.`, ids);
    };
    ask(questions.retryAll(ids.length), (answers) => this.#run(() => request(answers)));
  }

  /** Goes to the new task. @param {Work} work @param {number} turn */
  fork(work, turn) {
    ask(questions.fork(work, turn), async (answers) => {
      const { id } = /** @type {{id: string}} */ (await post(`work/${work.id}/fork`, { turn, ...answers }));
      location.hash = addressOf(id);
    });
  }

  /** @param {Work} work */
  resume(work) {
    const request = async () => {
      await post("work", { resume: work.id });
      return this.#progress(`Asked to resume ${questions.nameOf(work)}.`);
    };
    if (!this.#isBusy) void this.#report(request);
  }

  /** @param {Work} work @returns {{label: string, title?: string, act: () => unknown, isPrimary?: boolean}[]} */
  #offered(work) {
    if (!isFinished(work.status)) return [{ label: "Cancel", act: () => this.#cancel(work) }];
    const isCompleted = work.status === "completed";
    const labels = {
      retry: isPlan(work) ? "Retry failed" : "Retry",
      reject: "Reject",
      settle: "Settle",
      rebase: "Rebase",
    };
    const offered = corrections(work).map((name) => ({ label: labels[name], act: () => this.correct(work, name) }));
    const resume = { label: "Resume", act: () => this.resume(work) };
    const isWhole = jobOf(work) === work;
    const land = {
      label: `Land${isWhole ? "" : " this task"}${isCompleted ? "" : " anyway"}`,
      title: "Put the work into your files, uncommitted",
      act: () => this.#land(work),
      isPrimary: isWhole && isCompleted,
    };
    const canLand = work.commit !== null && !work.applied;
    return [...(canResume(work) ? [resume] : []), ...offered, ...(canLand ? [land] : [])];
  }

  /** @param {Work} work @param {HTMLInputElement} box */
  async #steer(work, box) {
    const text = box.value;
    await post(`work/${work.id}/steer`, { text });
    if (box.value === text) box.value = "";
    return saying("Sent, for the worker to read at its next step.", "good");
  }

  /** @param {Work} work */
  #cancel(work) {
    const name = questions.nameOf(work);
    const request = async () => {
      const { status, commit } = /** @type {Work} */ (await post(`work/${work.id}/cancel`, {}));
      if (status === "cancelled") return saying(`Cancelled ${name}.${commit ? " Its work is kept." : ""}`, "faint");
      if (!isFinished(status)) return saying(`Asked ${name} to stop, which it did not do at once.`, "busy");
      return saying(`Too late to cancel: ${name} had ended as ${spelt(status)}.`, "warned");
    };
    if (isPlan(work)) ask(questions.cancel(work), () => this.#run(request));
    else void this.#report(request);
  }

  /** @param {Work} work */
  #land(work) {
    const request = async (/** @type {boolean} */ force) => {
      const reply = /** @type {{files_changed: string[]}} */ (await post(`work/${work.id}/land`, { force }));
      return reply.files_changed.length > 0
        ? saying(`Changed in your files, uncommitted: ${someOf(reply.files_changed)}.`, "good")
        : saying("No file had to change: your files have this work already.", "faint");
    };
    const insist = (/** @type {string} */ why) =>
      ask(questions.landAnyway(work, why), () => this.#run(() => request(true)));
    if (work.status !== "completed") {
      const risk = isPlan(work) ? "so you get only what has landed on its branch" : "and may not pass its check";
      return insist(`This work did not complete, ${risk}.`);
    }
    void this.#report(() =>
      request(false).catch((error) => {
        if (error instanceof Refusal && error.code === "not_completed") insist(error.message);
        throw error;
      }),
    );
  }

  /** @param {string} asked @param {string[]} ids @returns {Answer} */
  #progress(asked, ids = []) {
    return followProgress(asked, ids, this.#watch, AbortSignal.any([this.#signal, this.#action.signal]), this.#redraw);
  }

  /** Stays busy until the page shows the action's effect. @param {() => Promise<Answer>} request */
  async #run(request) {
    this.#action.abort();
    this.#action = new AbortController();
    this.#isBusy = true;
    this.#answer = null;
    this.#redraw();
    try {
      const answer = await request();
      await this.#watch.refresh();
      this.#answer = answer;
    } finally {
      this.#isBusy = false;
      this.#redraw();
    }
  }

  /** Like `#run`, with a refusal as the answer. @param {() => Promise<Answer>} request */
  #report(request) {
    return this.#run(() => request().catch((error) => saying(messageOf(error), "bad")));
  }
}

/** The daemon corrects only a job that has ended. @param {Work} work @returns {("retry" | "reject" | "settle" | "rebase")[]} */
function corrections(work) {
  if (isPlan(work)) return work.kind === "optimisation" ? [] : hasFailures(work) ? ["retry", "rebase"] : ["rebase"];
  const { plan, status, standing, is_removed } = work;
  if (plan === null) return ["retry"];
  if (plan.is_optimisation || !isFinished(plan.status) || is_removed) return [];
  if (standing === "rejected") return ["retry", "settle"];
  return status === "completed" ? ["retry", "reject"] : ["retry", "settle", "reject"];
}

/** @param {import("./shapes.js").Plan} plan */
const hasFailures = ({ counts }) =>
  Object.keys(counts).some((standing) => tone(standing) === "bad" && standing !== "interrupted");

/** Work that was stopped, or a plan that failed though none of its tasks did. @param {Work} work */
function canResume(work) {
  if (jobOf(work) !== work || work.status === "completed") return false;
  return ["interrupted", "cancelled"].includes(work.status) || (work.kind === "plan" && !hasFailures(work));
}
