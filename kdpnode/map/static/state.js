// All that the page knows, and what follows from it.

import { metresBetween } from "./geo.js";
import { distance, pairsText } from "./text.js";

const JITTER_M = 25;

export const state = {
  swarm: null, // Its peers and its provider's log. Null on a real device.
  node: null, // The chosen one's name.
  device: null,
  failure: null, // Why there is no `device`.
  asking: false,
  asked: null, // The last answer, with its filter, its node, its origin and its time.
  refusal: null, // Why the last search or move failed.
  move: null, // The last one that the page made: `from` and `to`.
  landmarks: [],
};

export const isPaper = () => state.device?.mechanism === "paper";

export const chosenPeer = () => state.swarm?.peers.find(({ name }) => name === state.node);

// Why the answer on show is not the current one, if it is not.
export function outdated() {
  const { asked, device } = state;
  if (!asked) return null;
  if (!device) return "The node has stopped answering since this search.";
  if (asked.near) return null;
  if (!device.position || !asked.origin) return "The device has lost its position since this search.";
  const moved = metresBetween(asked.origin, device.position);
  return moved > JITTER_M ? `The device has moved ${distance(moved)} since this search.` : null;
}

// An OGC server is asked for all that is in a square, and the fetcher picks from that.
export const toldTo = (provider, pairs) => (provider?.kind === "overpass" ? pairsText(pairs) : "");

// The provider that the form names, the layers that it fills, and the squares that it was asked for.
export function providerView(name) {
  const { device, swarm, asked } = state;
  const provider = device?.providers.find((each) => each.name === name);
  const layers = device?.layers.filter((layer) => layer.provider === name) ?? [];
  if (isPaper()) {
    const { tiles = [], probes = [] } = asked?.answer.receipt ?? {};
    return { provider, layers, squares: tiles, probes };
  }
  const log = provider && swarm?.log?.url === provider.url ? swarm.log : null;
  const own = new Map(layers.flatMap(({ squares }) => squares).map((square) => [String(square), square]));
  const head = swarm?.peers.find((peer) => peer.name === chosenPeer()?.seats.cohort?.head);
  return { provider, layers, log, squares: log?.squares ?? [...own.values()], probes: head?.probes ?? [] };
}
