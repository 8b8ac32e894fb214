// What the daemon sends, where several modules read it. src/server/http/page/ makes most of it.

/**
 * @typedef {{code: string, message: string, hint: string}} Failure
 * @typedef {{turns: number, input_tokens: number, cached_tokens: number, output_tokens: number}} Usage
 * @typedef {{command: string, passed: boolean, digest: string | null}} Check
 * @typedef {{offset: number, size: number, total: number}} Paging
 * @typedef {{id: string, name: string | null, status: string, error: Failure | null, is_optimisation: boolean}} Parent
 *
 * @typedef {{id: string, name: string | null, status: string, standing: string, revision: string, repository: string,
 *   created_ms: number, updated_ms: number, branch: string | null, commit: string | null, applied: boolean,
 *   check: Check | null, error: Failure | null, warnings: string[], usage: Usage}} Common
 * @typedef {Common & {kind: "prompt" | "run" | "rewrite", request: string, summary: string, attempts: number,
 *   is_removed: boolean, plan: Parent | null}} Task
 * @typedef {Common & {kind: "plan" | "optimisation", goal: Check | null, counts: Record<string, number>,
 *   warned_count: number, removed_count: number, evolution: Evolution | null}} Plan
 * @typedef {Task | Plan} Work
 *
 * @typedef {{value: number, text: string}} Figure
 * @typedef {{id: string, generation: number, parent: string | null, hypothesis: string, verdict: string,
 *   fitness: Figure | null, reason: string | null}} Candidate
 * @typedef {{metric: string, lower_is_better: boolean, baseline: Figure | null, best: Figure | null,
 *   interval: [string, string] | null, candidates: Candidate[]}} Evolution
 *
 * @typedef {{kind: string, text: string, tasks: string[], command: string | null}} Need
 * @typedef {{id: string, name: string, source: string, rounds: {round: number, tasks: number, findings: number}[],
 *   left_count: number, left: {path: string, line: number | null, message: string}[]}} Sweep
 * @typedef {{needs: Need[], sweeps: Sweep[]}} Overview
 */

/** @param {Work} work @returns {work is Plan} */
export const isPlan = (work) => work.kind === "plan" || work.kind === "optimisation";

/** The plan of a task that has one, and otherwise the work itself. @param {Work} work */
export const jobOf = (work) => (isPlan(work) ? work : (work.plan ?? work));

/** @param {string} status */
export const isFinished = (status) => status !== "queued" && status !== "running";
