// What the page is looking at. It lives in the URL's hash, so a link shows another person the same.

const names = ["ring", "epoch", "node", "key", "hash"];

export function view() {
  const params = new URLSearchParams(location.hash.slice(1));
  return Object.fromEntries(names.map((name) => [name, params.get(name) ?? ""]));
}

// link returns the address of this view with some of its fields changed. "" clears one.
export const link = (changes) => `#${new URLSearchParams(Object.entries({ ...view(), ...changes }).filter(([, value]) => value))}`;

export function go(changes) {
  location.hash = link(changes);
}

// slide is go without an entry in the browser's history.
export const slide = (changes) => location.replace(link(changes));
