// The page of the coordinators' own cluster. The words are the server's.

import { $, h, show } from "./dom.js";
import { fullTime, sentence } from "./format.js";
import { badge, quietParagraph, spaced } from "./parts.js";
import { withCommands } from "./problems.js";
import { showTitle } from "./title.js";

export const toneOfCluster = { ok: "good", degraded: "warn", unavailable: "bad" };

const titleOfState = { ok: "The coordinators are well.", degraded: "The coordinators need attention.", unavailable: "The coordinators have no quorum." };

function memberItem({ peer, role, url, version, up, leader, self, problem, certificate_expires: expires }) {
  const badges = [up ? badge("up", problem ? "warn" : "good") : badge("down", "bad"), leader && badge("leader"), role === "learner" && badge("catching up", "busy")];
  const facts = [peer && url, version && `version ${version}`, expires && `certificate until ${fullTime(expires)}`, self && "gave this answer"];
  const title = h("h3", {}, h("bdi", {}, peer || url || "This coordinator"), " ", spaced(badges));
  return h("li", {}, h("div", {}, title, quietParagraph(facts.filter(Boolean).join(" · "))), problem && h("p", {}, withCommands(sentence(problem))));
}

// renderCoordinators takes null if no coordinator has answered.
export function renderCoordinators(cluster) {
  const title = titleOfState[cluster?.state] ?? "It is not known how the coordinators are.";
  const words = cluster?.verdict ?? cluster?.refusal;
  const members = (cluster?.members ?? []).toSorted((a, b) => a.up - b.up || Boolean(b.problem) - Boolean(a.problem));
  showTitle(title);
  show(
    $("coordinators"),
    h("div", { class: `banner ${toneOfCluster[cluster?.state] ?? ""}` }, h("h2", { "aria-live": "polite" }, title), words && h("p", {}, withCommands(words))),
    members.length > 0 && h("ul", { class: "card rows", "aria-label": "Coordinators" }, members.map(memberItem)),
  );
}
