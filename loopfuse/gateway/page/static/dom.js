// Every string becomes a text node or an attribute's value. Nothing here, or anywhere on the page, parses markup.

export const $ = (id) => document.getElementById(id);

const clicks = new WeakMap();

/** `h("li.row.stopped", { key, click, ...attributes }, ...children)`. False and null are left out. */
export function h(selector, { key, click, style, ...attributes } = {}, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag);
  element.classList.add(...classes.filter(Boolean));
  if (key !== undefined) element.dataset.key = key;
  if (click) clicks.set(element, click);
  Object.assign(element.style, style);
  for (const [name, value] of Object.entries(attributes)) {
    if (value !== false && value != null) element.setAttribute(name, value);
  }
  element.append(...nodes(children));
  return element;
}

document.addEventListener("click", (event) => clicks.get(event.target.closest("button"))?.());

/** Make `children` the content of `parent`. What is already there is reused, so focus and selection survive. */
export function patch(parent, ...children) {
  const keyed = new Map();
  const plain = [];
  for (const node of parent.childNodes) {
    if (node.dataset?.key === undefined) plain.push(node);
    else keyed.set(node.dataset.key, node);
  }
  const wanted = nodes(children).map((fresh) => {
    const key = fresh.dataset?.key;
    const old = key === undefined ? plain.shift() : keyed.get(key);
    keyed.delete(key);
    return old?.nodeName === fresh.nodeName ? update(old, fresh) : fresh;
  });
  const kept = new Set(wanted);
  for (const node of [...parent.childNodes]) if (!kept.has(node)) node.remove();
  wanted.forEach((node, index) => {
    if (parent.childNodes[index] === node) return;
    // Moving an element takes its focus away, so the others move around it.
    if (!node.contains(document.activeElement)) parent.insertBefore(node, parent.childNodes[index] ?? null);
    else while (parent.childNodes[index] !== node) parent.append(parent.childNodes[index]);
  });
}

function update(old, fresh) {
  if (old.nodeType === Node.TEXT_NODE) {
    if (old.data !== fresh.data) old.data = fresh.data;
    return old;
  }
  for (const name of old.getAttributeNames()) if (!fresh.hasAttribute(name)) old.removeAttribute(name);
  for (const { name, value } of fresh.attributes) {
    if (old.getAttribute(name) === value) continue;
    // The Content-Security-Policy allows styles to be set only through the object model.
    if (name === "style") old.style.cssText = value;
    else old.setAttribute(name, value);
  }
  clicks.set(old, clicks.get(fresh));
  patch(old, [...fresh.childNodes]);
  return old;
}

function nodes(children) {
  return children
    .flat(Infinity)
    .filter((child) => child !== false && child != null)
    .map((child) => (child instanceof Node ? child : document.createTextNode(child)));
}
