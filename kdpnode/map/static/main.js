// Start the page, and keep it in step with the node.

import { ask, choose, moveBack, render, turn } from "./actions.js";
import { call, signIn, signInByLink, signOut, token } from "./api.js";
import { recall, restoreForm, widenTo } from "./form.js";
import { isPaper, state } from "./state.js";
import { suggestFor } from "./suggestions.js";
import { $, banner, sentence } from "./text.js";

const POLL_MS = 2000;
const LOCKED_OUT = ["unauthorized", "wrong-origin", "wrong-scope"];

// Return whether to go on.
async function poll() {
  const [swarm, refusal] = await call("GET", "swarm");
  const lockedOut = LOCKED_OUT.includes(refusal?.kind);
  banner($("#trouble"), refusal && (!lockedOut || token()) ? sentence(refusal.message) : "");
  $("#sign-in").hidden = !lockedOut;
  $("#standing").hidden = Boolean(refusal);
  if (lockedOut) signOut();
  if (refusal) {
    // A phone that loses its link keeps its answer, marked as old.
    if (refusal.kind !== "stopped") $("main").hidden = true;
    Object.assign(state, { device: null, failure: refusal, swarm: null });
    render();
    return !lockedOut;
  }
  state.swarm = swarm;
  if (swarm && !swarm.peers.some(({ name }) => name === state.node)) {
    state.node = (swarm.peers.find(({ silent }) => !silent) ?? swarm.peers[0]).name;
  }
  const started = turn;
  const [device, failure] = await call("GET", "device", state.node);
  if (started !== turn) return true;
  Object.assign(state, { device, failure });
  $("main").hidden = false;
  render();
  return true;
}

// Under `paper` a search is sent, so only the user may start one.
function resume() {
  restoreForm();
  if (recall().asked && !isPaper()) ask();
}

async function watch() {
  await signInByLink();
  state.node = recall().node ?? null;
  let resumed = false;
  while (await poll()) {
    if (state.device && !resumed) resume();
    resumed ||= Boolean(state.device);
    await new Promise((resolve) => setTimeout(resolve, POLL_MS));
    if (document.hidden) {
      await new Promise((resolve) => document.addEventListener("visibilitychange", resolve, { once: true }));
    }
  }
}

async function findSuggestions(text) {
  const [found] = await call("POST", "suggestions", state.node, { text, provider: $("#provider").value || null });
  return found ?? [];
}

function onSubmit(form, handler) {
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    handler();
  });
}

onSubmit($("#question"), () => ask());
onSubmit($("#sign-in"), () => signIn($("#secret").value).then(() => location.reload()));
suggestFor($("#text"), $("#suggestions"), findSuggestions, ({ distance_m }) => widenTo(distance_m));
$(".options").addEventListener("change", () => (state.asked && !isPaper() ? ask(state.asked.near) : render()));
$("#node").addEventListener("change", ({ target }) => choose(target.value));
$("#moved button").addEventListener("click", moveBack);
$("#outdated button").addEventListener("click", () => ask());
for (const legend of document.querySelectorAll(".legend")) legend.addEventListener("change", render);
// Pasting a new link into this tab changes only the fragment, which loads nothing by itself.
addEventListener("hashchange", () => location.reload());

watch();
