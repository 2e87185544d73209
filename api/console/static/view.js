// What the page is looking at. It lives in the URL's hash, so a link shows another person the same.

// page is "rings" or "coordinators" where the view is of no one ring.
const fieldNames = ["page", "ring", "epoch", "node", "key", "hash"];

// view returns all the fields, with "" for those that are not set.
export const view = () => viewAt(location);

function viewAt({ hash }) {
  const params = new URLSearchParams(hash.slice(1));
  return Object.fromEntries(fieldNames.map((name) => [name, params.get(name) ?? ""]));
}

// onRingChange calls handle when the view goes to another ring, whether by a link or by Back.
export function onRingChange(handle) {
  addEventListener("hashchange", ({ oldURL, newURL }) => {
    const [before, after] = [oldURL, newURL].map((url) => viewAt(new URL(url)).ring);
    if (before && before !== after) handle();
  });
}

// link returns the address of this view with some of its fields changed. "" clears one.
export function link(changes) {
  const fields = Object.entries({ ...view(), ...changes }).filter(([, value]) => value);
  return `#${new URLSearchParams(fields)}`;
}

// linkToPage returns the address of a ring or another page, with nothing of this view.
export const linkToPage = (fields) => `#${new URLSearchParams(fields)}`;

export function navigate(changes) {
  location.hash = link(changes);
}

// replaceView is navigate without an entry in the browser's history.
export function replaceView(changes) {
  location.replace(link(changes));
}
