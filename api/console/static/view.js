// What the page is looking at. It lives in the URL's hash, so a link shows another person the same.

const fieldNames = ["ring", "epoch", "node", "key", "hash"];

// view returns all the fields, with "" for those that are not set.
export function view() {
  const params = new URLSearchParams(location.hash.slice(1));
  return Object.fromEntries(fieldNames.map((name) => [name, params.get(name) ?? ""]));
}

// link returns the address of this view with some of its fields changed. "" clears one.
export function link(changes) {
  const fields = Object.entries({ ...view(), ...changes }).filter(([, value]) => value);
  return `#${new URLSearchParams(fields)}`;
}

export function navigate(changes) {
  location.hash = link(changes);
}

// replaceView is navigate without an entry in the browser's history.
export function replaceView(changes) {
  location.replace(link(changes));
}
