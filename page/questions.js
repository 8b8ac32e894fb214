// What the page asks before each action, and what it says that the action will do.

import { count, planName } from "./format.js";
import { isPlan } from "./shapes.js";

/**
 * @typedef {import("./dialog.js").Question} Question
 * @typedef {import("./shapes.js").Work} Work
 */

/** @type {import("./dialog.js").Field} */
const HINT = {
  name: "hint",
  label: "Hint",
  kind: "text",
  placeholder: "What the worker should know or do differently",
};

/** @type {import("./dialog.js").Field[]} */
const RETRY_FIELDS = [
  HINT,
  { name: "fresh", label: "Start afresh, without the earlier conversation and changes", kind: "checkbox" },
];

/** @param {Work} work */
export const nameOf = (work) => (isPlan(work) ? planName(work) : (work.name ?? work.id));

/** @param {Work} work @returns {Question} */
export function retry(work) {
  const hasModel = work.kind === "plan" || work.kind === "prompt";
  return {
    title: isPlan(work) ? `Retry what failed in ${nameOf(work)}` : `Retry ${nameOf(work)}`,
    about: isPlan(work)
      ? "The tasks that did not complete run again, except those that you rejected. What has landed stays."
      : "The task runs again, and its new work replaces any that has landed. Its earlier attempts stay readable.",
    verb: "Retry",
    fields: hasModel ? RETRY_FIELDS : [],
  };
}

/** @param {number} tasks @returns {Question} */
export const retryAll = (tasks) => ({
  title: `Retry ${count(tasks, "task")}`,
  about: "Each runs again with this hint, and then the tasks that were skipped for it. Earlier attempts stay readable.",
  verb: "Retry",
  fields: RETRY_FIELDS,
});

/** @param {Work} work @returns {Question} */
export const reject = (work) => ({
  title: `Reject ${nameOf(work)}`,
  about: "Its work, and what depends on it, comes off the branch. The earlier tip is kept on a ref.",
  verb: "Reject",
  isDestructive: true,
  fields: [{ name: "reason", label: "Reason", kind: "line", placeholder: "For the record and the report" }],
});

/** @param {Work} work @returns {Question} */
export const settle = (work) => ({
  title: `Settle ${nameOf(work)}`,
  about: "You did this task by hand, or it isn't needed. The tasks that come after it go on.",
  verb: "Settle",
});

/** @param {Work} work @returns {Question} */
export const rebase = (work) => ({
  title: `Rebase ${nameOf(work)}`,
  about: "The work moves onto a newer base, where rewrites, commands and findings run again.",
  verb: "Rebase",
  fields: [{ name: "onto", label: "Onto", kind: "line", placeholder: "The tip of the branch that it started from" }],
});

/** @param {Work} work @param {number} turn @returns {Question} */
export const fork = (work, turn) => ({
  title: `Fork ${nameOf(work)} after turn ${turn}`,
  about:
    "A new task goes on with the conversation and the files as they were after this turn. This task stays as it is.",
  verb: "Fork",
  fields: [HINT],
});

/** @param {import("./shapes.js").Plan} plan @returns {Question} */
export function cancel(plan) {
  const unfinished = (plan.counts.running ?? 0) + (plan.counts.queued ?? 0);
  return {
    title: `Cancel all of ${nameOf(plan)}?`,
    about: `It has ${count(unfinished, "unfinished task")}. What has landed stays, and you can resume it later.`,
    verb: "Cancel it all",
    isDestructive: true,
  };
}

/** @param {Work} work @param {string} why @returns {Question} */
export const landAnyway = (work, why) => ({
  title: `Put ${nameOf(work)} into your files?`,
  about: why,
  verb: "Land anyway",
  isDestructive: true,
});
