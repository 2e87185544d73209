// Where a key goes in the epoch in view, and all the owners that it has had.

import { $, h, onSubmit, show } from "./dom.js";
import { sentence, when } from "./format.js";
import { epochLink, nodeLinks, table } from "./parts.js";
import { go, view } from "./view.js";

const mostTenures = 200;

function facts(route) {
  const { key, hash } = view();
  const fact = (name, ...value) => [h("dt", {}, name), h("dd", {}, value)];
  return h("dl", {},
    !hash && fact("Key", h("bdi", { class: "id" }, key)),
    fact("Owner", nodeLinks([route.owner]), " ", h("bdi", { class: "quiet" }, route.addrs[route.owner])),
    fact("Reads", nodeLinks(route.read)),
    fact("Writes", nodeLinks(route.write)),
    route.old && fact("Moving", "from ", nodeLinks(route.old), " to ", nodeLinks(route.new ?? [])),
    fact("Hash", route.hash),
    fact("Epoch", route.epoch));
}

function tenures(list, epoch) {
  const then = list.find((tenure) => tenure.epoch <= epoch);
  return [
    h("div", { class: "scrolls" }, table("All owners of the key, newest first", [["Owners"], ["Since"], ["Epoch", "number"]],
      h("tbody", {}, list.slice(0, mostTenures).map((tenure) => h("tr", { "aria-current": tenure === then && "true" },
        h("td", {}, nodeLinks(tenure.owners)), h("td", {}, when(tenure.since)), h("td", { class: "number" }, epochLink(tenure.epoch))))))),
    list.length > mostTenures && h("p", { class: "quiet" }, `and ${list.length - mostTenures} earlier`),
  ];
}

export function renderSearch({ route, owners, shown }) {
  show($("route"),
    !route && h("p", { class: "quiet" }, "Who owns it in the epoch in view, and who has before."),
    route && (route.refusal ? h("p", { class: "error" }, sentence(route.refusal)) : facts(route)),
    owners?.tenures?.length > 0 && tenures(owners.tenures, shown.ring.epoch));
}

const fillIn = () => ($("key").value = view().key);
fillIn();
addEventListener("hashchange", () => document.activeElement === $("key") || fillIn());
onSubmit($("search"), () => go({ key: $("key").value, hash: "" }));

addEventListener("keydown", (event) => {
  if (event.key !== "/" || event.ctrlKey || event.metaKey || event.target.matches("input, select") || document.querySelector("dialog[open]")) return;
  event.preventDefault();
  $("key").focus();
  $("key").select();
});
