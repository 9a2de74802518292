// Elements are built from values and never from markup, so a user's text stays text.

/** @typedef {Node | string | number | false | null | undefined} Item */
/** @typedef {Item | readonly (Item | readonly (Item | readonly Item[])[])[]} Content */
/** @typedef {(event: Event) => void} Handler */
/** @typedef {Record<string, string | number | boolean | undefined | Handler>} Attributes */

/** Kept beside the element, so that patch can replace them. @type {WeakMap<EventTarget, Map<string, Handler>>} */
const handlers = new WeakMap();

/** @param {Event} event */
function dispatch(event) {
  if (event.currentTarget) handlers.get(event.currentTarget)?.get(event.type)?.(event);
}

/** @param {Element} element @param {Map<string, Handler>} byType */
function listen(element, byType) {
  handlers.set(element, byType);
  for (const type of byType.keys()) element.addEventListener(type, dispatch);
}

/** @param {Content | readonly Content[]} content @returns {Node[]} */
function nodes(content) {
  if (content instanceof Node) return [content];
  if (content === false || content === null || content === undefined || content === '') return [];
  return typeof content === 'object' ? content.flatMap(nodes) : [new Text(String(content))];
}

/**
 * @template {Element} E
 * @param {E} element @param {Attributes | string} given @param {Content[]} content
 */
function build(element, given, content) {
  /** @type {Map<string, Handler>} */
  const byType = new Map();
  for (const [name, value] of Object.entries(typeof given === 'string' ? { class: given || undefined } : given)) {
    if (typeof value === 'function') byType.set(name.slice('on'.length), value);
    else if (value !== undefined && value !== false) element.setAttribute(name, value === true ? '' : String(value));
  }
  listen(element, byType);
  for (const node of nodes(content)) element.append(node);
  return element;
}

/**
 * Makes an element. A string in place of the attributes is its class.
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag @param {Attributes | string} attributes @param {Content[]} content
 */
export function h(tag, attributes = '', ...content) {
  return build(document.createElement(tag), attributes, content);
}

/** @param {keyof SVGElementTagNameMap} tag @param {Attributes | string} attributes @param {Content[]} content */
export function svg(tag, attributes, ...content) {
  return build(document.createElementNS('http://www.w3.org/2000/svg', tag), attributes, content);
}

/** Replaces what an element holds. @param {Element} parent @param {Content[]} content */
export function fill(parent, ...content) {
  parent.replaceChildren(...nodes(content));
}

/** @param {Node} node */
const identity = (node) => `${node.nodeName} ${node instanceof Element ? node.getAttribute('data-key') : ''}`;

/**
 * Is fill for a live update: it keeps the nodes that stay, and with them the focus, a selection and
 * what was unfolded. A node stands for another only if both have the same data-key.
 * @param {Element} parent @param {Content[]} content
 */
export function patch(parent, ...content) {
  const spare = Map.groupBy(parent.childNodes, identity);
  const kept = nodes(content).map((next) => {
    const old = spare.get(identity(next))?.shift();
    if (old) update(old, next);
    return old ?? next;
  });
  for (const gone of [...spare.values()].flat()) gone.remove();
  let at = parent.firstChild;
  for (const node of kept) {
    if (node === at) at = at.nextSibling;
    else parent.insertBefore(node, at);
  }
}

/** @param {Node} old @param {Node} next */
function update(old, next) {
  if (!(old instanceof Element && next instanceof Element)) {
    if (old.nodeValue !== next.nodeValue) old.nodeValue = next.nodeValue;
    return;
  }
  for (const name of old.getAttributeNames()) {
    if (name !== 'open' && !next.hasAttribute(name)) old.removeAttribute(name);
  }
  for (const { name, value } of next.attributes) {
    if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  }
  listen(old, handlers.get(next) ?? new Map());
  patch(old, [...next.childNodes]);
}
