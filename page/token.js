// The daemon's token. It lasts as long as a tab does, and a new tab gets it from an open one.

const OTHER_TABS_PATIENCE_MS = 1000;
const otherTabs = new BroadcastChannel("token");

export const token = () => sessionStorage.getItem("token") ?? "";

/** Moves a token from the address into this tab's storage. */
export function takeToken() {
  const given = /^#token=(\w+)$/.exec(location.hash)?.[1];
  if (given === undefined) return;
  sessionStorage.setItem("token", given);
  history.replaceState(null, "", "/");
  otherTabs.postMessage({ token: given, isNew: true });
}

/** Resolves once this tab has a token, or the others have had time to send one. @returns {Promise<unknown>} */
export function findToken() {
  takeToken();
  return new Promise((resolve) => {
    otherTabs.onmessage = ({ data }) => {
      if (data === "wanted") return void (token() && otherTabs.postMessage({ token: token(), isNew: false }));
      if (data.isNew || !token()) sessionStorage.setItem("token", data.token);
      resolve(null);
    };
    if (token()) return resolve(null);
    otherTabs.postMessage("wanted");
    setTimeout(resolve, OTHER_TABS_PATIENCE_MS);
  });
}
