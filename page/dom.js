// Describes elements, and brings the document in line with a description. An element that is still described is kept,
// and with it the user's focus, selection and typing. A string is always text: nothing here parses markup.

/**
 * Attributes, `on…` handlers, a `key` that tells siblings apart, and `mount` for an element that draws its own content.
 * @typedef {{key?: string, mount?: (element: HTMLElement, removed: AbortSignal) => void, [name: string]: unknown}} Props
 * @typedef {{tag: string, props: Props, children: Child[]}} Description
 * @typedef {Description | string | null | undefined | false | Children} Child
 * @typedef {Child[]} Children
 * @typedef {{node: Element | Text, shown: Description | string, life?: AbortController}} Drawn
 */

const SVG = "http://www.w3.org/2000/svg";
// eslint-disable-next-line no-control-regex
const CONTROLS = /\x1b\[[0-?]*[ -/]*[@-~]|[\x00-\x08\x0b-\x1f\x7f-\x9f]/g;
const LONGEST_PRESS_MS = 2000;

/** @type {WeakMap<Node, Map<string, Drawn>>} */
const drawnIn = new WeakMap();
/** @type {Map<Element, Child[]> | null} What waits while the pointer is down, so that nothing moves under a click. */
let postponed = null;
let pressTimer = 0;

/** @param {string} tag @param {Props} props @param {Child[]} children @returns {Description} */
export const h = (tag, props = {}, ...children) => ({ tag, props, children });

/** @param {string} id */
export const byId = (id) => /** @type {HTMLElement} */ (document.getElementById(id));

/** @param {Element} parent @param {Child[]} children */
export function render(parent, ...children) {
  if (postponed) return void postponed.set(parent, children);
  const focused = document.activeElement;
  patchChildren(parent, children);
  // Moving an element takes its focus.
  if (focused instanceof HTMLElement && focused.isConnected && document.activeElement === document.body) {
    focused.focus({ preventScroll: true });
  }
}

addEventListener("pointerdown", () => {
  postponed ??= new Map();
  endPressIn(LONGEST_PRESS_MS);
});
for (const name of ["pointerup", "pointercancel"]) addEventListener(name, () => endPressIn(0));

/** @param {number} ms */
function endPressIn(ms) {
  clearTimeout(pressTimer);
  pressTimer = setTimeout(() => {
    const waiting = postponed;
    postponed = null;
    waiting?.forEach((children, parent) => render(parent, ...children));
  }, ms);
}

/** @param {Element} parent @param {Child[]} children */
function patchChildren(parent, children) {
  const before = drawnIn.get(parent) ?? new Map();
  const wanted = new Map(keyed(children, ""));
  for (const [key, drawn] of before) {
    if (wanted.has(key)) continue;
    end(drawn);
    drawn.node.remove();
  }
  const after = new Map();
  let next = parent.firstChild;
  for (const [key, child] of wanted) {
    const drawn = before.get(key) ?? create(parent, child);
    if (drawn.node === next) next = drawn.node.nextSibling;
    else parent.insertBefore(drawn.node, next);
    patch(drawn, child);
    after.set(key, drawn);
  }
  drawnIn.set(parent, after);
}

/**
 * A child without a key is known by its place, which an absent sibling keeps.
 * @param {Child[]} children @param {string} path @returns {Generator<[string, Description | string]>}
 */
function* keyed(children, path) {
  for (const [index, child] of children.entries()) {
    if (Array.isArray(child)) yield* keyed(child, `${path}${index}.`);
    else if (!child) continue;
    else if (typeof child === "string") yield [`${path}${index}`, child];
    else yield [`${path}${child.tag} ${child.props.key === undefined ? index : `=${child.props.key}`}`, child];
  }
}

/** @param {Element} parent @param {Description | string} child @returns {Drawn} */
function create(parent, child) {
  if (typeof child === "string") return { node: document.createTextNode(""), shown: "" };
  const namespace = child.tag === "svg" ? SVG : parent.namespaceURI;
  return { node: document.createElementNS(namespace, child.tag), shown: h(child.tag) };
}

/** @param {Drawn} drawn @param {Description | string} child */
function patch(drawn, child) {
  const { node, shown } = drawn;
  if (shown === child) return;
  drawn.shown = child;
  if (typeof child === "string") return patchText(/** @type {Text} */ (node), child.replace(CONTROLS, ""));
  const element = /** @type {HTMLElement} */ (node);
  const old = /** @type {Description} */ (shown).props;
  if (!child.props.mount) patchChildren(element, child.children);
  for (const name of Object.keys({ ...old, ...child.props })) {
    if (old[name] !== child.props[name]) setProp(element, name, child.props[name]);
  }
  if (child.props.mount && !drawn.life) {
    drawn.life = new AbortController();
    child.props.mount(element, drawn.life.signal);
  }
}

/** Appending keeps a selection in text that grows. @param {Text} node @param {string} text */
function patchText(node, text) {
  if (text.startsWith(node.data)) node.appendData(text.slice(node.data.length));
  else node.data = text;
}

/** @param {HTMLElement} element @param {string} name @param {unknown} value */
function setProp(element, name, value) {
  if (name === "key" || name === "mount") return;
  if (name.startsWith("on") || name === "value") Reflect.set(element, name, value ?? null);
  // The page's policy refuses the attribute.
  else if (name === "style") element.style.cssText = String(value ?? "");
  else if (value === undefined || value === null || value === false) element.removeAttribute(name);
  else element.setAttribute(name, value === true ? "" : String(value));
}

/** @param {Drawn} drawn */
function end({ node, life }) {
  life?.abort();
  drawnIn.get(node)?.forEach(end);
}
