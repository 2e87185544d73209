// Builds and updates elements. A string is always a text node, never markup.

export const $ = (id) => document.getElementById(id);

const present = (children) => children.flat(Infinity).filter((child) => child || child === 0);

function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (value || value === 0) element.setAttribute(name, value === true ? "" : value);
  }
  element.append(...present(children));
  return element;
}

// h makes an element. Attributes and children that are false, null or empty are left out.
export const h = (tag, attributes = {}, ...children) => fill(document.createElement(tag), attributes, children);

export const svg = (tag, attributes = {}, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

// show gives an element these children. It touches only what differs, so focus,
// selected text and a screen reader's place outlive an update. An element is
// never reused for one with another data-key.
export function show(element, ...children) {
  patchChildren(element, h("div", {}, children));
}

function patchChildren(old, fresh) {
  const wanted = [...fresh.childNodes];
  wanted.forEach((child, i) => (old.childNodes[i] ? patch(old.childNodes[i], child) : old.append(child)));
  while (old.childNodes.length > wanted.length) old.lastChild.remove();
}

function patch(old, fresh) {
  if (old.isEqualNode(fresh)) return;
  if (old.nodeName !== fresh.nodeName || !old.dataset || old.dataset.key !== fresh.dataset.key) {
    old.replaceWith(fresh);
    return;
  }
  for (const name of old.getAttributeNames()) if (!fresh.hasAttribute(name)) old.removeAttribute(name);
  for (const { name, value } of fresh.attributes) if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  patchChildren(old, fresh);
}

// onAction handles the clicks of all buttons, present and future, that have this data-action.
export function onAction(name, handle) {
  document.addEventListener("click", ({ target }) => {
    const button = target.closest(`[data-action="${name}"]`);
    if (button) handle(button.dataset);
  });
}

export function onSubmit(form, handle) {
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    handle();
  });
}
