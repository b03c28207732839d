// A swarm's rings. Nodes are spaced evenly in the order of their keys: by the keys themselves, a
// whole city would be one point of the place ring.

import { $, count, element, fill } from "./text.js";

const RADIUS = 76;
const CLUSTER_GAP = 0.004; // Of a turn, on each side of a boundary.
const drawn = {};

export function drawRing(ring, peers, chosen, choose) {
  const seated = peers
    .filter(({ seats }) => seats[ring])
    .map(({ name, silent, keeper, seats }) => ({ name, silent, keeper, ...seats[ring] }))
    .sort((a, b) => (a.key < b.key ? -1 : 1));
  const picture = JSON.stringify([seated, chosen]);
  if (drawn[ring] === picture) return; // Leaves a tooltip or the keyboard's focus where it is.
  drawn[ring] = picture;

  const turnOf = new Map(seated.map(({ name }, index) => [name, (index + 0.5) / seated.length]));
  const own = seated.find(({ name }) => name === chosen);
  const heads = seated.filter(({ name, head }) => name === head);
  const keepers = seated.filter(({ keeper }) => keeper && ring === "cohort");
  const fingers = heads.find(({ name }) => name === own?.head)?.fingers ?? [];
  const inner = (name) => at(turnOf.get(name) ?? 0, RADIUS - 7);
  const mark = (name, role, radius, r) => {
    const [cx, cy] = at(turnOf.get(name), radius);
    return svg("circle", { class: role, cx, cy, r, "data-node": name }, svg("title", {}, `${name}, ${role}`));
  };
  const noun = ring === "cohort" ? "cohort" : "cluster";
  const figure = $(`#${ring}-ring svg`);
  figure.replaceChildren(
    ...fingers.map((name) => svg("path", { class: "finger", d: `M${inner(own.head)}Q0,0 ${inner(name)}` })),
    svg("ellipse", { class: "middle", rx: 44, ry: 20 }),
    ...seated.map((_, index) => arc(seated, index, own?.head)),
    ...keepers.map(({ name }) => keeperMark(name, at(turnOf.get(name), RADIUS - 14))),
    ...heads.map(({ name }) => mark(name, "head", RADIUS + 13, heads.length > 40 ? 2 : 3.6)),
    ...(own ? [mark(chosen, "chosen", RADIUS, 7)] : []),
    svg("text", { y: -3, "font-weight": "bold" }, count(heads.length, noun)),
    svg("text", { y: 15 }, count(seated.filter(({ head }) => head).length, "node")),
  );
  figure.onclick = ({ target }) => target.dataset.node && choose(target.dataset.node);

  const link = (name) => element("button", { type: "button", className: "link", onclick: () => choose(name) }, name);
  const key = (mark, ...words) => element("span", {}, element("i", { className: mark }), ...words);
  const size = seated.filter(({ head }) => head === own?.head).length;
  const words = own?.head
    ? [`${chosen} is in a ${noun} of ${size}.`, element("br"), key("head", "Head ", link(own.head))]
    : [`${chosen} is in no ${noun} just now.`, element("br")];
  if (keepers.length) words.push(key("keeper", count(keepers.length, "keeper")));
  if (fingers.length) words.push(key("finger", count(fingers.length, "finger")));
  const silent = seated.filter((seat) => seat.silent).length;
  if (silent) words.push(key("silent", `${silent} not answering`));
  const caption = $(`#${ring}-ring .seat`);
  const focused = caption.contains(document.activeElement);
  fill(caption, ...words);
  if (focused) (caption.querySelector("button") ?? $("#node")).focus();
}

function keeperMark(name, [x, y]) {
  const square = { class: "keeper", x: x - 4, y: y - 4, width: 8, height: 8, "data-node": name };
  return svg("rect", square, svg("title", {}, `${name}, keeper`));
}

function arc(seated, index, ownHead) {
  const { name, head, silent } = seated[index];
  const total = seated.length;
  // Within a cluster the pieces overlap a little, so that no seam shows.
  const gap = (other) => (other.head === head ? -0.0005 : Math.min(CLUSTER_GAP, 0.4 / total));
  const from = index / total + gap(seated.at(index - 1));
  const to = (index + 1) / total - gap(seated[(index + 1) % total]);
  const bend = (turn) => `A${RADIUS},${RADIUS} 0 0 1 ${at(turn, RADIUS)}`;
  const kind = silent ? "silent" : !head ? "adrift" : head === ownHead ? "own" : "";
  const d = `M${at(from, RADIUS)}${bend((from + to) / 2)}${bend(to)}`;
  const title = silent ? `${name} does not answer` : `${name}, head ${head ?? "unknown"}`;
  return svg("path", { class: `arc ${kind}`, d, "data-node": name }, svg("title", {}, title));
}

function at(turn, radius) {
  return [Math.sin(2 * Math.PI * turn), -Math.cos(2 * Math.PI * turn)].map((part) => (part * radius).toFixed(2));
}

function svg(tag, attributes, ...children) {
  const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  made.append(...children);
  return made;
}
