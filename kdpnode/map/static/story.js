// The page's account of who saw what, under each mechanism.

import { metresBetween } from "./geo.js";
import { isPaper, providerView, state, toldTo } from "./state.js";
import { $, age, banner, count, distance, fill, quoted, sentence, strong } from "./text.js";

export function tellStanding() {
  const { device, failure } = state;
  const [words, colour] = device?.headline ?? (failure ? [failure.message, "red"] : ["Connecting…", ""]);
  fill($("#standing"), sentence(words));
  $("#standing").className = colour;
  banner($("#warnings"), device?.warnings.map(sentence).join("\n") ?? "");
}

export function tellPanes() {
  const view = providerView($("#provider").value);
  const standIns = view.probes.filter(({ kind }) => kind === "peer").length;
  fill($("#probes span"), `${count(view.probes.length, "probe")}, ${standIns} on stand-ins`);
  $("#probes").hidden = !view.probes.length;
  const stories = !state.device ? UNKNOWN : isPaper() ? underPaper(view) : underCohort(view);
  for (const [id, [title, ...words]] of Object.entries(stories)) {
    fill($(`#${id} h2`), title);
    fill($(`#${id} .story p`), ...words);
  }
}

const UNKNOWN = {
  mine: ["On this device", "The node does not answer."],
  heads: ["What its peers saw"],
  theirs: ["What the provider saw"],
};

function underCohort(view) {
  return {
    mine: [
      "What stayed on this device",
      strong("Your position, your search and its answer."),
      " The device holds an atlas of the places round it, and answers from that. Searching sends nothing,",
      " so no peer or provider learns whether, when or what you asked.",
    ],
    heads: ["What its two heads saw", ...anchorSeen(state.device)],
    theirs: ["What the provider saw", ...squaresSeen(state.device, view)],
  };
}

function anchorSeen({ anchor, position, margin_m, layers, own_head }) {
  const added = layers.filter(({ origin }) => origin === "device").length;
  const also = added ? ` The cohort's head also knows of the ${count(added, "layer")} that you added.` : "";
  if (!anchor || !position) return [`No anchor now, as the device has no position.${also}`];
  return [
    strong(`An anchor, ${distance(metresBetween(anchor, position))} from you,`),
    " and the device's address. That tells them your part of town. You are always within",
    ` ${distance(margin_m)} of it, and here it never changes.${also}`,
    own_head ? " Just now, this device is both heads itself." : "",
  ];
}

function squaresSeen({ k, keeper }, { provider, layers, squares, log }) {
  if (!provider) return ["This network has no provider of places."];
  if (!squares.length) return [log ? "Nothing so far." : "This device holds no tiles from it yet."];
  const selections = [...new Set(layers.map(({ selection }) => toldTo(provider, selection)).filter(Boolean))];
  const period = Math.min(...layers.map(({ fresh_s }) => fresh_s));
  const senders = keeper?.regions ? "keepers, this device among them" : "keepers";
  return [
    strong(`${count(squares.length, "square")}, and never a search.`),
    ` They are fetched ${layers.length ? `about every ${age(period)} ` : ""}by ${senders},`,
    k > 1 ? ` for crowds of ${k} or more.` : " and with k = 1 no crowd hides your region.",
    ...(selections.length ? [" It sees the selection of each layer: ", quoted(selections.join("; ")), "."] : []),
    log ? ` Its log has ${count(log.requests, "request")}.` : " Only the squares under your atlas are drawn.",
  ];
}

function underPaper({ provider, squares }) {
  const { asked, device } = state;
  const filter = asked && toldTo(provider, asked.filter);
  const sender = device.own_head ? "this device's address, as it heads your cluster" : "your cluster's head";
  const requests = [
    strong("Requests for ", filter ? quoted(filter) : "everything", ` in ${count(squares.length, "square")},`),
    ` from ${sender}. The probes circle your position, so it can work out roughly where you are.`,
  ];
  return {
    mine: [
      "Your answer",
      strong("Every search is sent."),
      " Under the paper mechanism the device forms a group for each one, and picks its answer out of the reply.",
    ],
    heads: [
      "What your peers saw",
      strong("Your exact position."),
      " Your cluster's head also sees when you search, and your key=value pairs.",
    ],
    theirs: ["What the provider saw", ...(asked ? requests : ["Search, and all that it was asked appears here."])],
  };
}
