// What a search, a move and a click do to the page's state, and how that is shown.

import { call } from "./api.js";
import { tellAtlas } from "./atlas.js";
import { followView } from "./backdrop.js";
import { offerNodes, offerProviders, readSearch, remember } from "./form.js";
import { metresBetween, nearestPoint } from "./geo.js";
import { deviceLayers, headLayers, providerLayers } from "./layers.js";
import { Pane } from "./pane.js";
import { details, listPlaces, tellSummary } from "./results.js";
import { drawRing } from "./rings.js";
import { isPaper, state } from "./state.js";
import { tellPanes, tellStanding } from "./story.js";
import { $, distance, element } from "./text.js";

export let turn = 0; // Counts the user's actions, so that a reply to an earlier one is dropped.

export const mine = new Pane($("#mine"), deviceLayers, onMapClick, (view) => followView(view, () => mine.draw()));
export const heads = new Pane($("#heads"), headLayers, onMapClick);
export const theirs = new Pane($("#theirs"), providerLayers, onMapClick);
const panes = [mine, heads, theirs];

export function render() {
  const { swarm, node, device } = state;
  const focused = document.activeElement;
  document.body.classList.toggle("swarm", Boolean(swarm));
  if (device) document.body.classList.toggle("paper", isPaper());
  if (device) offerProviders(device.providers);
  offerNodes(swarm?.peers, node);
  tellStanding();
  tellSummary();
  tellPanes();
  tellAtlas(device);
  if (swarm) for (const ring of ["cohort", "place"]) drawRing(ring, swarm.peers, node, choose);
  const advice = device?.feed ? `Waiting for a fix from ${device.feed}.` : "No position yet. Click to set one.";
  mine.hint(device && !device.position ? advice : "");
  for (const pane of panes) pane.follow();
  if (focused.closest(".notice[hidden]")) $("#ask").focus();
}

// Do `work`, then show the state that it returns, with the device as it then is.
async function act(work) {
  const [started, { node }] = [++turn, state];
  state.asking = true;
  render();
  const outcome = await work(node);
  const [device, failure] = await call("GET", "device", node);
  if (started !== turn) return;
  turn++; // A poll that set out before this knows less.
  Object.assign(state, { asking: false, asked: null, refusal: null, device, failure }, outcome);
  if (state.asked) state.asked.origin = state.asked.near ?? device?.position;
  remember({ node, asked: Boolean(state.asked) && !state.asked.near });
  listPlaces(state.asked?.answer.features ?? [], showPlace);
  for (const pane of panes) pane.reset();
  render();
}

async function search(node, near = null) {
  const [result, refusal] = await call("POST", "search", node, { ...readSearch(), near });
  return { refusal, asked: result && { ...result, near, at: Date.now() } };
}

export const ask = (near) => act((node) => search(node, near));

export function choose(node) {
  const again = Boolean(state.asked);
  Object.assign(state, { node, move: null });
  act(async () => (again ? search(node) : {}));
}

function moveTo(to, from = null) {
  const again = Boolean(state.asked);
  act(async (node) => {
    const [, refusal] = await call("PUT", "position", node, to);
    if (refusal) return { refusal };
    if (node === state.node) state.move = from && { from, to };
    return again ? search(node) : {};
  });
}

export const moveBack = () => moveTo(state.move.from);

function showPlace(feature) {
  mine.canvas.scrollIntoView({ block: "nearest" });
  mine.popup(nearestPoint(feature.geometry, state.asked.origin), ...details(feature));
}

function onMapClick(pane, point, target) {
  if (target?.feature) pane.popup(point, ...details(target.feature));
  else if (target?.node) choose(target.node);
  else if (state.device) offerChoices(pane, point);
}

// A move changes every program's answers and may show the heads a new anchor, so a click only offers it.
function offerChoices(pane, [lon, lat]) {
  const [point, { position, feed }] = [{ lat, lon }, state.device];
  const button = (id, text, action) => {
    // The second half of a double click may land on the popup that the first half opened.
    return element("button", { id, onclick: ({ detail }) => detail < 2 && (pane.closePopup(), action()) }, text);
  };
  const far = position ? `, ${distance(metresBetween(position, point))} away` : "";
  const choices = [
    !isPaper() && button("near", "Search round here", () => ask(point)),
    !feed && button("move", `Move ${state.node ?? "this device"} here${far}`, () => moveTo(point, position)),
    element("p", {}, feed ? `The position comes from ${feed}.` : "A move holds for every app, until the next."),
  ];
  pane.popup([lon, lat], ...choices.filter(Boolean));
}
