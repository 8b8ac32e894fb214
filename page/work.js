// One task or plan: how it stands, what can be done with it, and its transcript, diff and check log.

import { get, getText, poll, post } from "./api.js";
import { badge, button, compact, fill, html, isFinished, update } from "./dom.js";
import { drawEvolution } from "./evolution.js";
import { drawTimeline } from "./timeline.js";
import { showTranscript } from "./transcript.js";

/**
 * @typedef {{id: string, name?: string, status: string, plan_id?: string | null, session_id?: string | null,
 *   branch: string | null, commit: string | null, applied: boolean, check: import("./api.js").Check | null,
 *   error: import("./api.js").Failure | null, warnings: string[], usage?: import("./api.js").Usage, tasks?: Outcome[],
 *   metric?: string}} Outcome
 */

const MOST_DIFF_LINES = 5000;

/** @param {HTMLElement} main @param {string} id @param {AbortSignal} signal */
export function showWork(main, id, signal) {
  const [facts, actions, chart, lineage, pane] = [
    html("div"),
    html("div"),
    html("div"),
    html("div"),
    html("div", { id: "pane" }),
  ];
  const [answer, tabs] = [html("p", { role: "status" }), html("div", { class: "row" })];
  fill(main, [facts, actions, answer, chart, lineage, tabs, pane]);

  /** @param {string} action @param {object} body @param {(reply: unknown) => string} report */
  async function act(action, body, report) {
    try {
      fill(answer, [report(await post(`work/${id}/${action}`, body))]);
      return true;
    } catch (error) {
      fill(answer, [html("span", { class: "bad" }, error instanceof Error ? error.message : String(error))]);
      return false;
    }
  }

  const names = id.startsWith("p-") ? ["Diff", "Check log"] : ["Transcript", "Diff", "Check log"];
  let [chosen, tab, last, isOver] = [names[0], new AbortController(), "", false];
  /** @param {string} name */
  function choose(name) {
    tab.abort();
    [chosen, tab] = [name, new AbortController()];
    for (const other of tabs.children) other.setAttribute("aria-pressed", String(other.textContent === name));
    const [content, lasting] = [html("div"), AbortSignal.any([signal, tab.signal])];
    pane.replaceChildren(content);
    if (name === "Transcript") return showTranscript(content, id, lasting);
    let isFinal = false;
    void poll(1000, lasting, async () => {
      if (isFinal && isOver) return;
      const wasOver = isOver;
      const text = await getText(`work/${id}/${name === "Diff" ? "diff" : "check-log"}`, lasting);
      isFinal = wasOver;
      const draw = () => (name === "Diff" ? drawDiff(text) : html("pre", {}, text));
      update(content, text, () => [text === "" ? html("p", { class: "faint" }, "Nothing so far.") : draw()]);
    });
  }
  fill(
    tabs,
    names.map((name) => button(name, () => choose(name))),
  );
  choose(chosen);
  // A browser allows six connections to the daemon, so a hidden tab gives its streams up.
  document.addEventListener("visibilitychange", () => (document.hidden ? tab.abort() : choose(chosen)), { signal });

  void poll(1000, signal, async () => {
    const work = /** @type {Outcome} */ (await get(`work/${id}`, signal));
    const wasOver = isOver;
    isOver = isFinished(work.status);
    if (isOver && last === JSON.stringify(work)) return;
    // It has been resumed, and its stream had ended.
    if (wasOver && !isOver) choose(chosen);
    update(facts, work, () => drawFacts(work));
    update(actions, [isOver, work.status === "completed", work.applied, work.commit !== null && isOver], () =>
      drawActions(work, act),
    );
    if (work.metric !== undefined) {
      update(lineage, work, () =>
        drawEvolution(/** @type {import("./evolution.js").Evolution} */ (/** @type {unknown} */ (work))),
      );
    }
    const { phases } = /** @type {{phases: import("./timeline.js").Phase[]}} */ (
      await get(`work/${id}/timeline`, signal)
    );
    const statuses = new Map([work, ...(work.tasks ?? [])].map((one) => [one.id, one.status]));
    fill(chart, drawTimeline(phases, statuses));
    last = JSON.stringify(work);
  });
}

/** @param {Outcome} work */
function drawFacts(work) {
  const sum = (/** @type {keyof import("./api.js").Usage} */ key) =>
    (work.tasks ?? [work]).reduce((total, task) => total + (task.usage?.[key] ?? 0), 0);
  const cached = Math.round((100 * sum("cached_tokens")) / Math.max(sum("input_tokens"), 1));
  const cost = `${sum("turns")} model calls: ${compact(sum("input_tokens"))} tokens in (${cached}% cached), ${compact(sum("output_tokens"))} out.`;
  return [
    html("h2", {}, work.name ?? (work.metric === undefined ? "Plan" : "Evolve")),
    html(
      "div",
      { class: "row" },
      badge(work.status),
      html("span", { class: "faint" }, work.id),
      work.plan_id && html("a", { href: `#${work.plan_id}` }, "Its plan"),
    ),
    work.error && html("p", { class: "bad" }, `${work.error.message}. ${work.error.hint}`),
    html(
      "p",
      {},
      work.branch && `The work is on ${work.branch}. `,
      work.applied && "It is in your files. ",
      work.check && `The check \`${work.check.command}\` ${work.check.passed ? "passed" : "failed"}. `,
      work.branch && !work.check && "No check was given, so nothing has tested it. ",
      sum("turns") > 0 && cost,
    ),
    ...work.warnings.map((warning) => html("p", { class: "faint" }, `Warning: ${warning}.`)),
  ];
}

/** @param {Outcome} work @param {(action: string, body: object, report: (reply: unknown) => string) => Promise<boolean>} act */
function drawActions(work, act) {
  if (isFinished(work.status)) {
    const force = work.status !== "completed";
    const report = (/** @type {unknown} */ reply) =>
      `Changed in your files, uncommitted: ${/** @type {{files_changed: string[]}} */ (reply).files_changed.join(", ") || "nothing"}.`;
    const land = () => {
      if (!force || confirm("This work did not complete, and may not pass its check. Put it into your files?"))
        void act("land", { force }, report);
    };
    return [
      work.commit !== null &&
        !work.applied &&
        html("div", { class: "row" }, button(force ? "Land anyway" : "Land", land)),
    ];
  }
  const words = html("input", { placeholder: "Tell the worker something", "aria-label": "Steering", required: "" });
  const cancel = button("Cancel", () => void act("cancel", {}, () => "Cancelled. The work so far is kept."));
  const form = html("form", { class: "row" }, ...(work.session_id ? [words, html("button", {}, "Steer")] : []), cancel);
  form.addEventListener("submit", async (event) => {
    event.preventDefault();
    if (await act("steer", { text: words.value }, () => "The worker will read that at its next step.")) form.reset();
  });
  return [form];
}

/** @param {string} diff */
function drawDiff(diff) {
  /** @type {Record<string, string>} */
  const tones = { "+": "good", "-": "bad", "@": "busy", " ": "" };
  const lines = diff.split("\n");
  const shown = lines
    .slice(0, MOST_DIFF_LINES)
    .map((line) => html("span", { class: tones[line[0]] ?? "faint" }, `${line}\n`));
  return html(
    "pre",
    {},
    ...shown,
    lines.length > shown.length && `… and ${lines.length - shown.length} more lines, which \`brant diff\` has.`,
  );
}
