// Where a key goes in the epoch in view, and all the owners that it has had.

import { $, h, onSubmit, show } from "./dom.js";
import { sentence, shortTime, visibleText } from "./format.js";
import { epochLink, nodeLinks, quietParagraph, table } from "./parts.js";
import { navigate, view } from "./view.js";

const maxTenures = 200;
const keyField = $("key");

function routeFacts(route) {
  const { key } = view();
  const fact = (name, ...value) => [h("dt", {}, name), h("dd", {}, value)];
  const facts = [
    key && fact("Key", h("bdi", { class: "id" }, visibleText(key))),
    fact("Owner", nodeLinks([route.owner]), " ", h("bdi", { class: "quiet" }, route.addrs[route.owner])),
    fact("Reads", nodeLinks(route.read)),
    fact("Writes", nodeLinks(route.write)),
    route.down && fact("Down", h("strong", { class: "error" }, nodeLinks(route.down))),
    route.old && fact("Moving", "from ", nodeLinks(route.old), " to ", nodeLinks(route.new ?? [])),
    fact("Hash", route.hash),
    fact("Epoch", route.epoch),
  ];
  return h("dl", {}, facts);
}

function routeView(route) {
  const { key, hash } = view();
  if (!route && (key || hash)) return quietParagraph("Its owners have not been fetched yet.");
  if (!route) return quietParagraph("Who owns it in the epoch in view, and who has before.");
  if (route.refusal) return h("p", { class: "error" }, sentence(route.refusal));
  return routeFacts(route);
}

function tenureRow(tenure, current) {
  const cells = [
    h("td", {}, nodeLinks(tenure.owners)),
    h("td", {}, tenure.at_least && "at least since ", shortTime(tenure.since)),
    h("td", { class: "number" }, epochLink(tenure.epoch)),
  ];
  return h("tr", { "aria-current": tenure === current && "true" }, cells);
}

// tenureTable takes the tenures newest first, and marks the one of the epoch in view.
function tenureTable(tenures, epoch) {
  const current = tenures.find((tenure) => tenure.epoch <= epoch);
  const columns = [["Owners"], ["Since"], ["Epoch", "number"]];
  const rows = tenures.slice(0, maxTenures).map((tenure) => tenureRow(tenure, current));
  const more = tenures.length - maxTenures;
  return [
    h("div", { class: "scrolls" }, table("All owners of the key, newest first", columns, h("tbody", {}, rows))),
    more > 0 && quietParagraph(`and ${more} earlier`),
  ];
}

export function renderSearch({ route, owners, shown }) {
  const tenures = owners?.tenures ?? [];
  show($("route"), routeView(route), tenures.length > 0 && tenureTable(tenures, shown.ring.epoch));
}

// keyInView tells a new key from any other change of view, which must not disturb typing.
let keyInView = view().key;
keyField.value = keyInView;
addEventListener("hashchange", () => {
  if (view().key === keyInView) return;
  keyInView = view().key;
  keyField.value = keyInView;
});
onSubmit($("search"), () => navigate({ key: keyField.value, hash: "" }));

addEventListener("keydown", (event) => {
  const isShortcut = event.key === "/" && !event.ctrlKey && !event.metaKey;
  if (!isShortcut) return;
  const isBusyElsewhere = event.target.matches("input, select") || document.querySelector("dialog[open]");
  if (isBusyElsewhere) return;
  event.preventDefault();
  keyField.focus();
  keyField.select();
});
