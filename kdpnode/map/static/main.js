// Start the page, and keep it in step with the node.

import { ask, choose, moveBack, render, revealAll, turn } from "./actions.js";
import { call, signIn, signInByLink, signOut, token } from "./api.js";
import { recall, restoreForm } from "./form.js";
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
    // Nothing that is on show could be kept true.
    for (const stale of [$("main"), $("#chooser"), $("#warnings")]) stale.hidden = true;
    return !lockedOut;
  }
  state.swarm = swarm;
  if (swarm && !swarm.peers.some(({ name }) => name === state.node)) {
    state.node = (swarm.peers.find(({ silent }) => !silent) ?? swarm.peers[0]).name;
  }
  const started = turn;
  const [device, failure] = await call("GET", "device", state.node);
  if (started !== turn) return true;
  const located = device?.position && !state.device?.position;
  Object.assign(state, { device, failure });
  $("main").hidden = false;
  render();
  if (located) revealAll();
  return true;
}

async function watch() {
  await signInByLink();
  const { node = null, asked = false } = recall();
  state.node = node;
  let polling = await poll();
  if (polling && state.device) {
    restoreForm();
    // Under `paper` a search is sent, so only the user may start one.
    if (asked && !isPaper()) ask();
  }
  while (polling) {
    await new Promise((resolve) => setTimeout(resolve, POLL_MS));
    if (document.hidden) {
      await new Promise((resolve) => document.addEventListener("visibilitychange", resolve, { once: true }));
    }
    polling = await poll();
  }
}

function onSubmit(form, handler) {
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    handler();
  });
}

onSubmit($("#question"), () => ask());
onSubmit($("#sign-in"), () => signIn($("#secret").value).then(() => location.reload()));
suggestFor($("#text"), $("#suggestions"), async (text) => {
  const [found] = await call("POST", "suggestions", state.node, { text, provider: $("#provider").value || null });
  return found ?? [];
});
$(".options").addEventListener("change", () => (state.asked && !isPaper() ? ask(state.asked.near) : render()));
$("#node").addEventListener("change", ({ target }) => choose(target.value));
$("#moved button").addEventListener("click", moveBack);
$("#outdated button").addEventListener("click", () => ask());
for (const legend of document.querySelectorAll(".legend")) legend.addEventListener("change", render);
// Pasting a new link into this tab changes only the fragment, which loads nothing by itself.
addEventListener("hashchange", () => location.reload());

watch();
