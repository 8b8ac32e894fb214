// The page's address holds all that a link should keep: `#<id>/<tab>?<filter>`.

export function readAddress() {
  const [, id = "", tab = "", query = ""] = /^#([\w-]*)(?:\/(\w*))?(?:\?(.*))?$/.exec(location.hash) ?? [];
  return { id, tab, query: Object.fromEntries(new URLSearchParams(query)) };
}

/** @param {string} id @param {string} tab @param {Record<string, string | number>} query */
export function addressOf(id, tab = "", query = {}) {
  const given = Object.entries(query).flatMap(([name, value]) => (value ? [[name, String(value)]] : []));
  return `#${id}${tab && `/${tab}`}${given.length > 0 ? `?${new URLSearchParams(given)}` : ""}`;
}

/** Changes the filter without a step in the history. @param {Record<string, string | number>} changes */
export function changeQuery(changes) {
  const { id, tab, query } = readAddress();
  history.replaceState(null, "", addressOf(id, tab, { ...query, ...changes }));
  dispatchEvent(new Event("querychange"));
}
