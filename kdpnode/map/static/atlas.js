// The atlas in words: each layer's reach and progress, and what the node keeps for others.

import { $, age, count, distance, element, fill, pairsText, quoted, sentence, size, strong } from "./text.js";

const STATES = { complete: "Complete", loading: "Loading", waiting: "Waiting", "cut-short": "Cut short" };

export function tellAtlas(device) {
  const none = device ? "It holds no layer until it has a position and a provider." : "Unknown.";
  fill($("#atlas ul"), ...(device?.layers.length ? device.layers.map(row) : [element("li", {}, none)]));
  fill($("#keeper"), device?.keeper ? duty(device.keeper) : "");
}

function row(layer) {
  const { provider, selection, near, state, progress, reach_m, within_m, reason } = layer;
  const name = [provider, pairsText(selection), near && "a further area"].filter(Boolean).join(", ");
  const reach = state === "complete"
    ? `reaches ${distance(within_m)}`
    : `${Math.floor(100 * progress)}%, reaches ${distance(reach_m)} of ${distance(within_m)}`;
  const held = [count(layer.places, "place"), count(layer.tiles, "tile"), size(layer.size_bytes)];
  if (layer.age_s !== null) held.push(`${age(layer.age_s)} old${layer.stale ? ", stale" : ""}`);
  return element(
    "li",
    {},
    element("p", {}, strong(quoted(name)), ` ${STATES[state]}: ${reach}`),
    element("progress", { value: progress, ariaLabel: "Share held" }),
    element("small", {}, held.join(" · ")),
    reason ? element("p", {}, sentence(reason)) : "",
  );
}

function duty({ willing, regions, tiles, size_bytes }) {
  if (!willing) return "This device is metered, so it is never a keeper.";
  if (!regions) return "Keepers fetch the tiles for everyone. This device is not one now.";
  return `This device is a keeper: it holds ${count(tiles, "tile")} (${size(size_bytes)}) of ${count(regions, "region")} for everyone.`;
}
