// The form's fields, which this tab keeps across a reload.

import { $, plain } from "./text.js";

const FIELDS = { text: "value", range: "value", provider: "value", "open-now": "checked" };

export function readSearch() {
  const [limit, size] = $("#range").value.split(" ");
  return {
    text: $("#text").value,
    [limit]: Number(size),
    open_now: $("#open-now").checked,
    provider: $("#provider").value || null,
  };
}

// A place that was suggested must be within the range that is then searched.
export function widenTo(metres) {
  if (!(readSearch().within_m < metres)) return;
  const wide = [...$("#range").options].find(({ value }) => value.startsWith("within_m") && value.split(" ")[1] > metres);
  if (wide) remember({ range: ($("#range").value = wide.value) });
}

export function offerProviders(providers) {
  offer($("#provider"), providers.map(({ name }) => [plain(name), name]));
  $("#provider").hidden = providers.length < 2;
}

export function offerNodes(peers, chosen) {
  $("#chooser").hidden = !peers;
  if (!peers) return;
  offer($("#node"), peers.map(({ name, silent }) => [silent ? `${name} (not answering)` : name, name]));
  if ($("#node").value !== chosen) $("#node").value = chosen;
}

// Rebuilding a list closes it under the user's hand, so that is done only for a change.
function offer(select, pairs) {
  if (String(pairs) === String([...select.options].map(({ textContent, value }) => [textContent, value]))) return;
  const before = select.value;
  select.replaceChildren(...pairs.map(([label, value]) => new Option(label, value, false, value === before)));
}

export const recall = () => JSON.parse(sessionStorage.getItem("form")) ?? {};

export const remember = (values) => sessionStorage.setItem("form", JSON.stringify({ ...recall(), ...values }));

export function restoreForm() {
  const stored = recall();
  for (const [id, property] of Object.entries(FIELDS)) {
    const field = $(`#${id}`);
    const offered = !field.options || [...field.options].some(({ value }) => value === stored[id]);
    if (id in stored && offered) field[property] = stored[id];
  }
}

$("#question").addEventListener("input", ({ target }) => remember({ [target.id]: target[FIELDS[target.id]] }));
