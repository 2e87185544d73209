// The nodes that run but are no members, each with the server's reason and the way in.

import { $, h, show } from "./dom.js";
import { count } from "./format.js";
import { foldedList, withCommands } from "./problems.js";

// A node of another standing is on its way in already, or would be refused.
const joinable = ["unknown", "left", "waiting"];

function outsiderItem({ id, standing, why }, mayChange) {
  const attributes = { class: "slight", "data-action": "propose", "data-kind": "join", "data-newcomer": id, "aria-label": `Join node ${id}` };
  const joinButton = mayChange && joinable.includes(standing) && h("button", attributes, "Join…");
  return h("li", { "data-key": id }, h("bdi", { class: "id" }, id), " ", withCommands(why), " ", joinButton);
}

export function renderOutside({ condition, past }, mayChange) {
  const { outside = [], more_outside: more = 0 } = condition;
  const items = outside.map((outsider) => outsiderItem(outsider, mayChange));
  if (more > 0) items.push(h("li", {}, `and ${more} more`));
  $("outside").hidden = outside.length === 0 || Boolean(past?.ring);
  show($("outside"), h("h3", {}, `${count(outside.length + more, "running node")} outside the ring`), foldedList("Why, and the way in", items));
}
