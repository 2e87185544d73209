// What surrounds a ring: the header, contact with the server, signing in, and the pages that show no one ring.

import { token } from "./api.js";
import { renderCoordinators, toneOfCluster } from "./coordinators.js";
import { $, h, onSubmit, show } from "./dom.js";
import { sentence, shortTime } from "./format.js";
import { damageOf, model, needsSignIn, restart } from "./model.js";
import { badge } from "./parts.js";
import { describeSettings, renderRingList, troubleOf } from "./ringlist.js";
import { showTitle } from "./title.js";
import { linkToPage, view } from "./view.js";

function noRingMessage(ringNames) {
  const wanted = view().ring;
  const damage = damageOf(wanted);
  if (damage) return [h("h2", {}, "Damaged ring"), h("p", {}, `${sentence(damage)}.`)];
  if (ringNames.length > 0) {
    return [h("h2", {}, "No such ring"), h("p", {}, "There is no ring ", h("q", {}, wanted), " that you may see. Choose another above.")];
  }
  const server = new URL(".", location.href).href.slice(0, -1); // without the last slash
  const commands = [
    `export RINGWARD_SERVER=${server}`,
    "ringward ring create cache --handoff timed",
    "ringward join cache a=10.0.0.1:11211 b=10.0.0.2:11211",
  ];
  return [
    h("h2", {}, "No rings yet"),
    h("p", {}, "A ring decides which nodes own which keys. Make one for two cache servers, and it appears here:"),
    h("pre", {}, commands.join("\n")),
    h("p", {}, "Or watch a replicated store grow under traffic:"),
    h("pre", {}, "ringward demo --stay"),
    h("p", {}, "The REST API is described in ", h("a", { href: "openapi.json" }, "openapi.json"), "."),
  ];
}

function renderRingChooser() {
  const names = model.ringNames ?? [];
  const options = names.map((name) => h("option", { value: name }, damageOf(name) ? `${name} (damaged)` : name));
  $("rings").hidden = needsSignIn() || names.length === 0;
  show($("rings"), !model.ring && h("option", { disabled: true }, "Choose a ring"), options);
  $("rings").selectedIndex = 0;
  if (names.includes(view().ring)) $("rings").value = view().ring;
}

function pageLink(page, label, warning) {
  return h("a", { href: linkToPage({ page }), "aria-current": view().page === page && "page" }, label, warning && [" ", warning]);
}

// pageLinks warn of what is wrong elsewhere. The ring in view speaks for itself.
function pageLinks({ rings, damaged, cluster }) {
  const isOther = ({ name }) => name !== view().ring;
  const others = troubleOf(rings.filter(isOther), damaged.filter(isOther));
  const isClusterUnwell = cluster?.state && cluster.state !== "ok";
  return [
    pageLink("rings", "All rings", others.short && badge(others.short, others.tone)),
    pageLink("coordinators", "Coordinators", isClusterUnwell && badge(cluster.state, toneOfCluster[cluster.state])),
  ];
}

function renderHeader() {
  renderRingChooser();
  const isLetIn = !needsSignIn();
  const ring = isLetIn && model.ring?.shown?.ring;
  const caller = isLetIn && model.caller;
  show($("settings"), ring && describeSettings(ring));
  show($("pages"), isLetIn && pageLinks(model));
  show($("caller"), caller && [h("bdi", {}, caller.name), ` · ${caller.role}`]);
  $("sign-out").hidden = !isLetIn || !token.get();
}

function renderContact() {
  const { problem, liveAt } = model;
  const isCutOff = Boolean(problem) && !needsSignIn();
  const contact = isCutOff ? badge("Out of contact", "bad") : badge("Live", "good");
  show($("contact"), !needsSignIn() && contact);
  const age = liveAt > 0 && ` What you see is from ${shortTime(liveAt)}.`;
  const isSaidBelow = view().page === "coordinators" && problem?.status === 503 && model.cluster?.state === "unavailable";
  $("outage").hidden = !isCutOff || isSaidBelow;
  show($("outage"), isCutOff && [h("strong", {}, `${sentence(problem.message)}. `), "Trying again.", age]);
  document.body.classList.toggle("stale", isCutOff);
}

function openSignIn() {
  for (const dialog of document.querySelectorAll("dialog")) dialog.close();
  // Without a token, being refused is no error.
  show($("sign-in-error"), token.get() && sentence(model.problem.message));
  token.forget();
  $("sign-in").hidden = false;
  $("token").focus();
}

// pageInView returns the id of the page's element, or nothing while there is none to show.
function pageInView() {
  if (needsSignIn()) return null;
  if (view().page === "coordinators") return "coordinators";
  if (!model.ringNames) return null;
  if (view().page === "rings" && model.ringNames.length > 0) return "ring-list";
  if (!model.ring) return "welcome";
  return model.ring.live && model.ring.condition && "ring-page";
}

// renderFrame returns whether there is a ring to show.
export function renderFrame() {
  renderHeader();
  renderContact();
  if (needsSignIn() && $("sign-in").hidden) openSignIn();

  const page = pageInView();
  for (const id of ["welcome", "ring-list", "coordinators", "ring-page"]) $(id).hidden = id !== page;
  showTitle();
  if (page === "welcome") show($("welcome"), noRingMessage(model.ringNames));
  if (page === "ring-list") renderRingList(model, !model.problem);
  if (page === "coordinators") renderCoordinators(model.problem?.status === 0 ? null : model.cluster);
  return page === "ring-page";
}

$("rings").addEventListener("change", ({ target }) => location.assign(linkToPage({ ring: target.value })));

onSubmit($("sign-in"), () => {
  token.set($("token").value.trim());
  $("sign-in").reset();
  $("sign-in").hidden = true;
  restart();
});

$("sign-out").addEventListener("click", () => {
  token.forget();
  location.reload();
});

for (const button of document.querySelectorAll("[data-close]")) {
  button.addEventListener("click", () => button.closest("dialog").close());
}
