// The answer in words: how many places, how old the data is, and the list.

import { metresBetween } from "./geo.js";
import { isPaper, outdated, state } from "./state.js";
import { $, age, count, distance, element, fill, nameOf, plain, quoted, sentence, strong } from "./text.js";

const FIRST_ROWS = { narrow: 5, wide: 50 };
const MORE_ROWS = 50;
const SHOWN_PROPERTIES = 30;
const KIND_KEYS = ["amenity", "shop", "tourism", "leisure", "healthcare", "office", "craft", "historic", "category"];
const COMPASS = ["N", "NE", "E", "SE", "S", "SW", "W", "NW"];

const list = $("#places");

export function tellSummary() {
  const { asked, asking, refusal, move, device } = state;
  const { features, receipt } = asked?.answer ?? {};
  const why = asking ? null : outdated();
  document.body.classList.toggle("asking", asking);
  document.body.classList.toggle("outdated", asking || Boolean(why));
  notice($("#outdated"), why);
  const stays = move && device?.position && metresBetween(move.to, device.position) < 1;
  notice($("#moved"), stays && `Moved ${distance(metresBetween(move.from, move.to))}.`);
  $("#refusal").hidden = !refusal || asking;
  if (refusal) fill($("#refusal"), strong(plain(refusal.title)), sentence(refusal.message));

  const round = asked?.near ? " of the chosen point" : "";
  const found = receipt && `${count(features.length, "place")} within ${distance(receipt.searched_m)}${round}`;
  const waiting = device?.layers.some((layer) => layer.state === "loading") ? "Waiting for tiles…" : "Searching…";
  fill($("#found"), asking ? waiting : (found?.replace(/^0/, "No") ?? ""));
  fill($("#age"), ...(receipt ? provenance(asked) : []));
  fill($("#remarks"), ...(receipt && !asking ? remarks(receipt) : []).map((text) => element("li", {}, plain(text))));
  fill($("#attribution"), ...(receipt?.attribution ? ["Data: ", quoted(receipt.attribution)] : []));
}

function notice(box, text) {
  box.hidden = !text;
  fill(box.firstElementChild, text || "");
}

function provenance({ answer: { receipt }, at }) {
  const since = Math.max(0, Date.now() - at) / 1000;
  const when = since < 60 ? `in ${Math.ceil(receipt.elapsed_ms)} ms` : `${age(since)} ago`;
  const data = `, ${age(receipt.data_age_s + since)} old${receipt.stale ? " and overdue for a refresh" : ""}.`;
  return [`Found ${isPaper() ? "" : "on this device "}${when}. Data from `, quoted(receipt.provider), data];
}

function remarks({ hours_unknown, hints = [], caveats = [] }) {
  const unknown = hours_unknown ? [`Left out, as their hours are unknown: ${count(hours_unknown, "place")}.`] : [];
  return [...unknown, ...hints, ...caveats];
}

export function listPlaces(features, show) {
  const row = (feature) => {
    const about = [kindOf(feature), hoursOf(feature)].filter(Boolean).join(" · ");
    const cells = [quoted(nameOf(feature)), element("span", {}, wayTo(feature)), element("small", {}, about)];
    return element("li", {}, element("button", { tabIndex: -1, onclick: () => show(feature) }, ...cells));
  };
  const extend = (rows) => {
    const listed = list.children.length;
    list.append(...features.slice(listed, listed + rows).map(row));
    const left = features.length - list.children.length;
    $("#more").hidden = !left;
    fill($("#more"), left > MORE_ROWS ? `Show ${MORE_ROWS} of ${left.toLocaleString("en")} more` : `Show ${left} more`);
    return list.children[listed]?.firstChild;
  };
  list.replaceChildren();
  $("#results").scrollTop = 0;
  const scrolls = getComputedStyle($("#results")).overflowY === "auto";
  extend(scrolls ? FIRST_ROWS.wide : FIRST_ROWS.narrow)?.setAttribute("tabindex", 0);
  $("#more").onclick = () => extend(MORE_ROWS).focus();
}

// The list is one stop for Tab, however long it is.
list.addEventListener("focusin", ({ target }) => {
  for (const button of list.querySelectorAll("button")) button.tabIndex = button === target ? 0 : -1;
});
list.addEventListener("keydown", (event) => {
  const { nextSibling, previousSibling } = event.target.parentElement;
  const goals = { ArrowDown: nextSibling, ArrowUp: previousSibling, Home: list.firstChild, End: list.lastChild };
  if (!(event.key in goals)) return;
  goals[event.key]?.firstChild.focus();
  event.preventDefault();
});

function wayTo({ properties: { distance_m, bearing_deg } }) {
  const direction = COMPASS[Math.round(bearing_deg / 45) % 8];
  return direction ? `${distance(distance_m)} ${direction}` : distance(distance_m);
}

function kindOf({ properties }) {
  const kind = KIND_KEYS.map((key) => properties[key]).find((value) => typeof value === "string" && value !== "yes");
  return kind && plain(kind, 40).replaceAll("_", " ");
}

// The times are the place's own, so they are cut from the text and not converted.
function hoursOf({ properties: { open, open_until, opens_at } }) {
  if (typeof open !== "boolean") return null;
  const change = open ? open_until : opens_at;
  const [, day, time] = /^(\d{4}-\d\d-\d\d)T(\d\d:\d\d)/.exec(change) ?? [];
  if (!time) return open ? "open" : "closed";
  const soon = Date.parse(change) - Date.now() < 20 * 3600e3;
  const date = new Date(day).toLocaleDateString("en", { weekday: "short", day: "numeric", month: "short", timeZone: "UTC" });
  return `${open ? "open until" : "closed, opens"} ${soon ? "" : `${date} `}${time}`;
}

export function details(feature) {
  const { name, distance_m, bearing_deg, ...rest } = feature.properties;
  const hours = hoursOf(feature);
  const lines = Object.entries(rest)
    .filter(([key]) => !(hours && ["open", "open_until", "opens_at"].includes(key)))
    .slice(0, SHOWN_PROPERTIES)
    .map(([key, value]) => element("p", {}, quoted(key), ": ", quoted(value)));
  const way = element("p", {}, [wayTo(feature), hours].filter(Boolean).join(" · "));
  return [strong(quoted(nameOf(feature))), way, ...lines];
}
