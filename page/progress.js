// How a correction is going. The daemon only accepts one at first; what comes of it shows in the tasks' statuses.

import { post } from "./api.js";
import { exact, spelt } from "./format.js";
import { isFinished, jobOf } from "./shapes.js";
import { tone } from "./widgets.js";

/**
 * Gives what to say now, and calls `changed` when that may differ.
 * @param {string} asked @param {string[]} ids The tasks that it is about.
 * @param {import("./watch.js").Watch} watch @param {AbortSignal} signal @param {() => void} changed
 */
export function followProgress(asked, ids, watch, signal, changed) {
  const job = jobOf(watch.work).id;
  const isOfPlan = job.startsWith("p-");
  /** @type {{revision: string, standings: string[]} | null} */
  let ended = null;

  if (isOfPlan && ids.length > 0) {
    watch.follow(signal, async () => {
      if (watch.isRunning) return;
      const { revision } = watch.work;
      const { rows } = /** @type {{rows: {standing: string}[]}} */ (await post(`page/${job}/tasks`, { ids }, signal));
      // More tasks than one page has are told by the table.
      ended = { revision, standings: rows.length === ids.length ? rows.map(({ standing }) => standing) : [] };
      changed();
    });
  }

  return () => {
    const { status } = jobOf(watch.work);
    const whole = `The ${isOfPlan ? "plan" : "task"}`;
    if (!isFinished(status)) return { text: `${asked} ${whole} is running.`, tone: "busy" };
    const standings = ended?.revision === watch.work.revision ? ended.standings : [];
    const deciding = standings.length > 0 ? standings : [status];
    return {
      text: `${asked} ${tally(standings)}${whole} has ended: ${spelt(status)}.`,
      tone: tone(deciding.find((standing) => tone(standing) === "bad") ?? deciding[0]),
    };
  };
}

/** @param {string[]} standings */
function tally(standings) {
  if (standings.length === 0) return "";
  if (standings.length === 1) return `Result: ${spelt(standings[0])}. `;
  const times = (/** @type {string} */ standing) => standings.filter((other) => other === standing).length;
  return `Result: ${[...new Set(standings)].map((standing) => `${exact(times(standing))} ${spelt(standing)}`).join(", ")}. `;
}
