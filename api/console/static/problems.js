// Shows what the server says is wrong, and its advice.

import { h } from "./dom.js";
import { count } from "./format.js";
import { nodeLink } from "./parts.js";

const maxUnfolded = 3;

// withCommands sets as code the commands that the server quotes.
export function withCommands(text) {
  return text.split(/'(ringward [^']*)'/).map((part, i) => (i % 2 ? h("code", {}, part) : part));
}

// foldedList shows a few items as they are, and more behind their summary.
export function foldedList(summary, items) {
  if (items.length === 0) return null;
  const list = h("ul", { class: "entries" }, items);
  if (items.length <= maxUnfolded) return list;
  return h("details", {}, h("summary", {}, summary), h("div", { class: "scrolls", tabindex: 0, role: "group", "aria-label": summary }, list));
}

const errorItem = ({ node, error }) => h("li", {}, nodeLink(node), " reports: ", h("bdi", {}, error));

export function problemItem({ what, advice, errors = [] }) {
  return h(
    "li",
    {},
    h("p", {}, h("strong", {}, what), " ", withCommands(advice)),
    foldedList(`Errors of ${count(errors.length, "node")}`, errors.map(errorItem)),
  );
}
