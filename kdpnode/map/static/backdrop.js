// Keep the atlas's places loaded for the part of the map that is in view.

import { call } from "./api.js";
import { METRES_PER_DEGREE, metresBetween, parts } from "./geo.js";
import { state } from "./state.js";
import { $ } from "./text.js";

const PAUSE_MS = 150;
const MAX_RADIUS_M = 50_000;
const SPARE = 1.3; // So that a small pan needs no request.

let wanted = null;
let timer = 0;

export function followView(view, redraw) {
  const { node, device } = state;
  if (!device?.layers.length) return;
  const provider = $("#provider").value || null;
  const centre = { lat: view.lat, lon: view.lon };
  const corner = (Math.hypot(view.width, view.height) / 2 / view.scale) * METRES_PER_DEGREE;
  const radius_m = Math.min(MAX_RADIUS_M, SPARE * corner);
  const source = JSON.stringify([node, provider, device.layers.map(({ squares, size_bytes }) => [squares, size_bytes])]);
  const alike = wanted?.source === source && Math.abs(Math.log(radius_m / wanted.radius_m)) < Math.log(SPARE);
  if (alike && metresBetween(centre, wanted.centre) < radius_m * (1 - 1 / SPARE)) return;
  const request = (wanted = { source, centre, radius_m });
  clearTimeout(timer);
  timer = setTimeout(async () => {
    const [found] = await call("POST", "backdrop", node, { centre, radius_m, provider });
    if (request !== wanted) return;
    state.landmarks = (found ?? []).flatMap(({ name, geometry }) => parts(geometry).map((part) => ({ ...part, name })));
    redraw();
  }, PAUSE_MS);
}
