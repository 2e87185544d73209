// Keeps what is known of the server up to date. It fetches in rounds: one a second, and one at once
// when the watch stream announces an epoch or the view changes.

import { Problem, get, getOrRefusal, sleep } from "./api.js";
import { worstFirst } from "./harm.js";
import { RingState } from "./ringstate.js";
import { onRingChange, replaceView, view } from "./view.js";
import { watch } from "./watch.js";

const pollMs = 1000;
const minPauseMs = 50;
// How often what is in no one ring is fetched. The list of rings is large, and so comes rarely unless it is in view.
const slowPollMs = 2000;
const listRingsEveryMs = 15_000;
// A round that takes longer than this turns the page grey.
const slowRoundMs = 8000;
// The page waits this long for what a new view needs, before it hides what it had of the last one.
const viewGraceMs = 300;

const emptyModel = () => ({
  // caller has the name and role of the credential.
  caller: null,
  // cluster describes the coordinators. It is null while none answers.
  cluster: null,
  // rings are those that can be read, and ringNames has the damaged ones too.
  rings: [],
  ringNames: null,
  // damaged are the rings that cannot be read, each with its name and error.
  damaged: [],
  // ring is the RingState of the ring in view.
  ring: null,
  // problem keeps the page from being live, and liveAt is when it last was.
  problem: null,
  liveAt: 0,
});

export const model = emptyModel();

export const needsSignIn = () => model.problem?.status === 401;
export const mayChange = () => model.caller?.role === "operator" && !model.problem;
export const damageOf = (ringName) => model.damaged.find(({ name }) => name === ringName)?.error;

let isRoundWanted = false;
// endPause cuts short the pause between two rounds.
let endPause = () => {};
// stream is the AbortController of the watch stream, while one is open.
let stream = null;
let ringsListedAt = 0;
let clusterFetchedAt = 0;

// refresh asks for one more round, however often it is called during this one.
export function refresh() {
  isRoundWanted = true;
  endPause();
}

// restart goes on after signing in, with nothing left of what the last token could see.
export function restart() {
  Object.assign(model, emptyModel());
  refresh();
}

function stopWatching() {
  stream?.abort();
  stream = null;
}

async function watchUntilItEnds(ring) {
  const controller = new AbortController();
  stream = controller;
  try {
    await watch(ring.name, ring.live.ring.epoch, controller.signal, () => {
      ring.isStale = true;
      refresh();
    });
  } catch {
    // The next round finds out why, or makes up for the stream by polling.
  }
  ring.isStale = true;
  if (stream === controller) stream = null;
}

function shouldListRings() {
  const { page } = view();
  const isLive = model.caller && (page || model.ring?.live) && !model.problem;
  return !isLive || Date.now() - ringsListedAt > (page === "rings" ? slowPollMs : listRingsEveryMs);
}

// checkCluster fails the round if the coordinators have no quorum, since nothing that they say is then current.
async function checkCluster() {
  if (model.cluster && !model.problem && Date.now() - clusterFetchedAt < slowPollMs) return;
  try {
    model.cluster = await getOrRefusal("cluster");
  } catch (error) {
    model.cluster = null;
    throw error;
  }
  clusterFetchedAt = Date.now();
  if (model.cluster.state === "unavailable") throw new Problem(503, model.cluster.verdict.replace(/\.$/, ""));
}

async function listRings() {
  const [caller, { rings, damaged = [] }] = await Promise.all([get("whoami"), get("rings")]);
  model.caller = caller;
  model.rings = rings;
  model.damaged = damaged;
  model.ringNames = [...rings, ...damaged].map(({ name }) => name);
  ringsListedAt = Date.now();
}

// chooseRing makes model.ring the ring in view, or null if that cannot be read.
function chooseRing() {
  if (!model.ringNames) return;
  const isNothingNamed = !view().ring && !view().page;
  if (isNothingNamed && model.ringNames.length > 0) replaceView({ ring: (worstFirst(model.rings)[0] ?? model.damaged[0]).name });
  const name = model.ringNames.find((known) => known === view().ring && !damageOf(known));
  if (name === model.ring?.name) return;
  stopWatching();
  model.liveAt = 0;
  model.ring = name ? new RingState(name) : null;
}

async function fetchRound() {
  await checkCluster();
  if (shouldListRings()) await listRings();
  chooseRing();
  const { ring } = model;
  if (!ring) return;
  await ring.refresh(view());
  if (ring !== model.ring) return; // the user has signed in afresh, or chosen another ring
  if (!stream) watchUntilItEnds(ring);

  // Older history comes a page a round, once the first round has been drawn.
  if (ring.epochs.olderBefore && model.liveAt) await ring.epochs.fetchOlder();
  if (ring.epochs.olderBefore || ring.isStale) isRoundWanted = true;
}

// patience says how long the page may go on looking live while a round runs, and why it then stops.
// What a hidden tab or a sleeping computer has kept is too old already.
function patience() {
  const hasSlept = model.liveAt > 0 && Date.now() - model.liveAt > slowRoundMs;
  if (hasSlept) return { ms: viewGraceMs, why: "this page has been asleep, and the server has yet to answer" };
  return { ms: slowRoundMs, why: "the server is slow to answer" };
}

async function runRound(render) {
  const { ms, why } = patience();
  const slowTimer = setTimeout(() => {
    model.problem ??= new Problem(0, why);
    render();
  }, ms);
  try {
    await fetchRound();
    model.problem = null;
    if (!model.ring || model.ring.live) model.liveAt = Date.now(); // the view may have gone on to another ring
  } catch (error) {
    if (!(error instanceof Problem)) reportError(error);
    model.problem = error;
    stopWatching();
  }
  clearTimeout(slowTimer);
  const nextRoundHasTheView = !model.problem && model.ring?.isAwaited;
  if (!nextRoundHasTheView) render();
}

async function pauseBetweenRounds() {
  await sleep(minPauseMs);
  if (isRoundWanted) return;
  await new Promise((resolve) => {
    endPause = resolve;
    setTimeout(resolve, pollMs);
  });
}

// keepCurrent fetches and calls render for as long as the page is open. A hidden tab fetches nothing
// and gives up its stream, since a browser has only six connections to a server.
export async function keepCurrent(draw) {
  let graceTimer = null;
  const render = () => {
    clearTimeout(graceTimer);
    graceTimer = null;
    chooseRing();
    draw();
  };
  onRingChange(render);
  addEventListener("hashchange", () => {
    graceTimer ??= setTimeout(render, viewGraceMs);
    refresh();
  });
  document.addEventListener("visibilitychange", refresh);
  for (;;) {
    isRoundWanted = false;
    if (document.hidden && model.liveAt) stopWatching();
    else if (!needsSignIn()) await runRound(render);
    await pauseBetweenRounds();
  }
}
