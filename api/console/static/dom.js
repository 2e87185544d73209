// Builds and updates elements. A string is always a text node, never markup.

// $ returns the element of index.html that has an id.
export const $ = (id) => document.getElementById(id);

// h makes an HTML element. Children may be nested in arrays. Attributes and children that are false,
// null, undefined or "" are left out, so `condition && h(…)` shows an element only if a condition holds.
export const h = (tag, attributes = {}, ...children) => fill(document.createElement(tag), attributes, children);

// svg is h for an SVG element.
export const svg = (tag, attributes = {}, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

const isShown = (value) => Boolean(value) || value === 0;

function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (isShown(value)) element.setAttribute(name, value === true ? "" : value);
  }
  element.append(...children.flat(Infinity).filter(isShown));
  return element;
}

// show gives an element these children, or with none empties it. It touches only what differs, so focus,
// selected text and a screen reader's place outlive an update. An element is never reused for one with
// another data-key.
export function show(element, ...children) {
  patchChildren(element, h("div", {}, children));
}

function patchChildren(old, fresh) {
  const wanted = [...fresh.childNodes];
  for (const [i, child] of wanted.entries()) {
    if (old.childNodes[i]) patch(old.childNodes[i], child);
    else old.append(child);
  }
  while (old.childNodes.length > wanted.length) old.lastChild.remove();
}

function canReuse(old, fresh) {
  const isElement = old.nodeType === Node.ELEMENT_NODE;
  return isElement && old.nodeName === fresh.nodeName && old.dataset.key === fresh.dataset.key;
}

function patch(old, fresh) {
  if (old.isEqualNode(fresh)) return;
  if (!canReuse(old, fresh)) {
    old.replaceWith(fresh);
    return;
  }
  if (old.nodeName === "DETAILS") fresh.open = old.open; // that is the reader's choice
  for (const name of old.getAttributeNames()) {
    if (!fresh.hasAttribute(name)) old.removeAttribute(name);
  }
  for (const { name, value } of fresh.attributes) {
    if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  }
  patchChildren(old, fresh);
}

// onAction handles the clicks of all buttons, present and future, that have this data-action.
// The handler is given the button's other data attributes.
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
