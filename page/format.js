// Numbers, times and names in words.

/** A count is never rounded. @param {number} number */
export const exact = (number) => number.toLocaleString("en");

/** @param {number} number @param {string} noun */
export const count = (number, noun) => `${exact(number)} ${noun}${number === 1 ? "" : "s"}`;

/** @param {string[]} items */
export function someOf(items) {
  const shown = items.slice(0, 8);
  return shown.join(", ") + (items.length > shown.length ? ` and ${exact(items.length - shown.length)} more` : "");
}

/** @param {number} ms */
export function duration(ms) {
  if (ms < 1000) return `${Math.round(ms)} ms`;
  if (ms < 120_000) return `${(ms / 1000).toFixed(1)} s`;
  if (ms < 1_200_000) return `${(ms / 60_000).toFixed(1)} min`;
  const minutes = Math.round(ms / 60_000);
  return minutes < 120 ? `${minutes} min` : `${Math.floor(minutes / 60)} h ${minutes % 60} min`;
}

/** @param {string} status */
export const spelt = (status) => status.replaceAll("_", " ");

/** @param {string} path */
export const folderName = (path) => path.split("/").findLast(Boolean) ?? path;

/** The daemon's messages are clauses, which a list may follow. @param {string} clause */
export const sentence = (clause) => (/[.!?…:]$|\n/.test(clause) ? clause : `${clause}.`);

/** @param {import("./shapes.js").Failure} failure */
export const explained = ({ message, hint }) => `${sentence(message)}\n${hint}`.trim();

/** @param {unknown} error */
export const messageOf = (error) => (error instanceof Error ? error.message : String(error));

/** @param {{id: string, name: string | null}} plan */
export const planName = ({ id, name }) => name ?? `Plan ${id.slice(0, 10)}`;
