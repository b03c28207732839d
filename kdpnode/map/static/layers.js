// What each of the three maps shows of the page's state.

import { corners, disc, lonLat, nearestPoint, parts } from "./geo.js";
import { chosenPeer, isPaper, outdated, providerView, state, toldTo } from "./state.js";
import { $, nameOf, plain } from "./text.js";

const LABELLED_PLACES = 40;
const LABELLED_LANDMARKS = 10;
const LEAST_VIEW_M = 15;
const FIRST_VIEW_M = 1000;
const LEAST_SQUARE_PX = 12;

export const deviceLayers = {
  inputs: () => [state.node, state.device?.position, state.asked?.at, state.asking, Boolean(outdated()), reaches()],
  subject() {
    const position = state.device?.position;
    return searched(LEAST_VIEW_M) ?? (position ? disc(position, FIRST_VIEW_M) : []);
  },
  draw(pen) {
    const { asked, device, landmarks } = state;
    const features = asked?.answer.features ?? [];
    const colour = state.asking || outdated() ? "peer" : "place";
    drawLandmarks(pen, landmarks);
    drawReach(pen, chosenProvider().layers);
    if (asked?.origin) pen.shape([searched()], { fill: colour, tint: 0.05, stroke: colour, width: 1.5 });
    drawPlaces(pen, features, colour);
    if (asked?.near) pen.cross(pen.view.pixel(lonLat(asked.near)));
    drawPosition(pen, device?.position);
    labelPosition(pen, device?.position);
    for (const feature of features.slice(0, LABELLED_PLACES)) {
      pen.label(nearestPoint(feature.geometry, asked.origin), plain(nameOf(feature), 28));
    }
    if (!features.length) labelLandmarks(pen, landmarks);
  },
};

export const headLayers = {
  inputs() {
    const { anchor, margin_m, position } = state.device ?? {};
    return [anchor, margin_m, position, state.node, state.swarm?.peers, $("#mark-me").checked];
  },
  subject() {
    const { anchor, margin_m } = state.device ?? {};
    const anchors = (state.swarm?.peers ?? []).flatMap((peer) => (peer.anchor ? [lonLat(peer.anchor)] : []));
    return [...anchors, ...(anchor ? disc(anchor, margin_m) : [])];
  },
  draw(pen) {
    const { anchor, margin_m, position } = state.device ?? {};
    const anchored = anchor && !isPaper();
    if (anchored) pen.shape([disc(anchor, margin_m)], { fill: "heads", tint: 0.08, stroke: "heads", dash: [5, 4] });
    drawPeers(pen);
    // Unmarked unless wished, since a "You" here reads as if the heads had seen it.
    const marked = isPaper() || $("#mark-me").checked ? position : null;
    drawPosition(pen, marked);
    if (anchored) drawAnchor(pen, anchor);
    labelPosition(pen, marked);
  },
};

export const providerLayers = {
  inputs() {
    const { squares, probes } = chosenProvider();
    return [squares, probes, reaches(), state.asked?.filter, $("#overlay").checked];
  },
  subject() {
    const { squares } = chosenProvider();
    return squares.length ? squares.flatMap(corners) : headLayers.subject();
  },
  draw(pen) {
    const { provider, squares, probes, layers } = chosenProvider();
    for (const square of squares) drawSquare(pen, square);
    if ($("#overlay").checked) {
      const alpha = Math.max(0.15, Math.min(0.6, 5 / probes.length));
      for (const probe of probes) pen.shape([disc(probe, probe.radius_m)], { stroke: "peer", alpha });
      drawReach(pen, layers, { fill: "mine", tint: 0.1 });
    }
    if (!isPaper() || !state.asked) return;
    const question = `${plain(toldTo(provider, state.asked.filter) || "everything", 40)}?`;
    for (const square of squares) pen.caption(square, question);
  },
};

const chosenProvider = () => providerView($("#provider").value);

function reaches() {
  const { provider, layers } = chosenProvider();
  return [provider?.name, state.device?.anchor, layers.map(({ near, progress, size_bytes }) => [near, progress, size_bytes])];
}

function searched(least_m = 0) {
  const { origin, answer } = state.asked ?? {};
  return origin ? disc(origin, Math.max(least_m, answer.receipt.searched_m)) : null;
}

// An atlas fills outward from the anchor, and `progress` is the share of its area.
function drawReach(pen, layers, style = {}) {
  const { anchor, margin_m } = state.device ?? {};
  for (const { near, reach_m, within_m, progress } of layers) {
    const [centre, radius_m] = near ? [near, reach_m] : [anchor, Math.sqrt(progress) * (within_m + margin_m)];
    if (centre && radius_m) pen.shape([disc(centre, radius_m)], { stroke: "mine", width: 1.5, dash: [5, 4], ...style });
  }
}

function drawSquare(pen, [west, south, east, north]) {
  // A network may span continents, and its squares must not shrink out of sight.
  const { scale, lonScale } = pen.view;
  const across = Math.max(0, LEAST_SQUARE_PX / lonScale - (east - west)) / 2;
  const up = Math.max(0, LEAST_SQUARE_PX / scale - (north - south)) / 2;
  const outline = corners([west - across, south - up, east + across, north + up]);
  pen.shape([outline], { fill: "square", tint: 0.22, stroke: "seen", width: 1.5 });
}

const points = (all) => all.filter(({ kind }) => kind === "Point");

function drawLandmarks(pen, landmarks) {
  for (const { kind, lines } of landmarks) {
    if (kind !== "Point") pen.shape(lines, { fill: kind === "Polygon" && "faint", tint: 0.15, stroke: "faint" });
  }
  pen.dots(points(landmarks).map(({ lines }) => ({ point: lines[0][0] })), 2, { fill: "faint" });
}

// A few, from all over the view.
function labelLandmarks(pen, landmarks) {
  const named = points(landmarks).filter(({ name, lines }) => name && pen.view.shows(pen.view.pixel(lines[0][0])));
  const step = Math.ceil(named.length / LABELLED_LANDMARKS);
  for (const { name, lines } of named.filter((_, index) => index % step === 0)) {
    const labelled = pen.label(lines[0][0], plain(name, 24), { colour: "soft", gap: 5 });
    if (labelled) pen.dots([{ point: lines[0][0] }], 2.5, { fill: "soft" });
  }
}

function drawPlaces(pen, features, colour) {
  const all = features.flatMap((feature) => parts(feature.geometry).map((part) => ({ ...part, feature })));
  for (const { kind, lines, feature } of all) {
    if (kind === "Polygon") pen.shape(lines, { fill: colour, tint: 0.3, stroke: colour, width: 1.5 }, { feature });
    if (kind === "LineString") pen.shape(lines, { stroke: colour, width: 3 }, { feature });
  }
  const dots = points(all).map(({ lines, feature }) => ({ point: lines[0][0], target: { feature } }));
  pen.dots(dots, dots.length > 300 ? 3 : 5, { fill: colour, halo: true });
}

function drawAnchor(pen, anchor) {
  const [x, y] = pen.view.pixel(lonLat(anchor));
  const diamond = [[x, y - 8], [x + 8, y], [x, y + 8], [x - 8, y], [x, y - 8]];
  pen.trace([diamond], { fill: "card", stroke: "heads", width: 2.5 });
  pen.reserve([x, y], 9);
  pen.label(lonLat(anchor), "Anchor", { colour: "heads", vital: true, gap: 12 });
}

// A ring that is thinner than a dot and wider than one, so that it hides no place.
function drawPosition(pen, position) {
  if (!position) return;
  pen.ring(lonLat(position), 10, { stroke: "card", width: 5 });
  pen.ring(lonLat(position), 10, { stroke: "mine", width: 3 });
}

function labelPosition(pen, position) {
  if (position) pen.label(lonLat(position), "You", { colour: "mine", vital: true, gap: 15 });
}

function drawPeers(pen) {
  const head = chosenPeer()?.seats.cohort?.head;
  const colourOf = ({ silent, seats }) => (silent ? "bad" : head && seats.cohort?.head === head ? "heads" : "peer");
  for (const [fill, radius] of [["peer", 2.5], ["heads", 3.5], ["bad", 4]]) {
    const peers = (state.swarm?.peers ?? []).filter((peer) => peer.anchor && colourOf(peer) === fill);
    pen.dots(peers.map(({ anchor, name }) => ({ point: lonLat(anchor), target: { node: name } })), radius, { fill, halo: true });
  }
}
