// What surrounds a ring: the header, contact with the server, signing in, and an empty server's welcome.

import { token } from "./api.js";
import { $, h, onSubmit, show } from "./dom.js";
import { count, sentence, when } from "./format.js";
import { damageOf, model, restart } from "./model.js";
import { badge } from "./parts.js";
import { go, view } from "./view.js";

function welcome(rings) {
  const damage = damageOf(view().ring);
  if (damage) return [h("h2", {}, "Damaged ring"), h("p", {}, `${sentence(damage)}.`)];
  if (rings.length) return [h("h2", {}, "No such ring"), h("p", {}, "There is no ring ", h("q", {}, view().ring), " that you may see. Choose another above.")];
  const server = new URL(".", location.href).href.slice(0, -1);
  return [
    h("h2", {}, "No rings yet"),
    h("p", {}, "A ring decides which nodes own which keys. Make one for two cache servers, and it appears here:"),
    h("pre", {}, `export RINGWARD_SERVER=${server}\nringward ring create cache --handoff timed\nringward join cache a=10.0.0.1:11211 b=10.0.0.2:11211`),
    h("p", {}, "Or watch a replicated store grow under traffic:"),
    h("pre", {}, "ringward demo --stay"),
    h("p", {}, "The REST API is described in ", h("a", { href: "openapi.json" }, "openapi.json"), "."),
  ];
}

function header({ caller, rings, ring }, locked) {
  $("rings").hidden = locked || !rings?.length;
  show($("rings"), !ring && h("option", { value: "" }, "Choose a ring"), rings?.map((name) => h("option", { value: name }, damageOf(name) ? `${name} (damaged)` : name)));
  $("rings").value = rings?.includes(view().ring) ? view().ring : "";
  const settings = !locked && ring?.shown?.ring;
  show($("settings"), settings && `${settings.placement} · ${count(settings.replicas, "replica")} · ${settings.handoff} handoff`);
  show($("caller"), !locked && caller && [h("bdi", {}, caller.name), ` · ${caller.role}`]);
  $("sign-out").hidden = locked || !token.get();
}

// renderFrame returns whether there is a ring to show.
export function renderFrame() {
  const { rings, ring, trouble, heard } = model;
  const locked = trouble?.status === 401;
  const cutOff = Boolean(trouble) && !locked;
  header(model, locked);
  show($("contact"), !locked && (cutOff ? badge("Out of contact", "bad") : badge("Live", "good")));
  $("outage").hidden = !cutOff;
  show($("outage"), cutOff && [
    h("strong", {}, `${sentence(trouble.message)}. `), "Trying again.", heard > 0 && ` What you see is from ${when(heard)}.`]);
  document.body.classList.toggle("stale", cutOff);

  if (locked && $("sign-in").hidden) {
    for (const dialog of document.querySelectorAll("dialog")) dialog.close();
    show($("sign-in-error"), token.get() && sentence(trouble.message));
    token.forget();
    $("sign-in").hidden = false;
    $("token").focus();
  }
  $("welcome").hidden = Boolean(locked || !rings || ring);
  if (!$("welcome").hidden) show($("welcome"), welcome(rings));
  $("board").hidden = locked || !ring?.live;
  if ($("board").hidden) document.title = "Ringward";
  return !$("board").hidden;
}

$("rings").addEventListener("change", ({ target }) => go({ ring: target.value, epoch: "", node: "", key: "", hash: "" }));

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

for (const button of document.querySelectorAll("[data-close]")) button.addEventListener("click", () => button.closest("dialog").close());
