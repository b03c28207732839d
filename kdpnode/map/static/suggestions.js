// A list of suggestions under a text box, as the ARIA combobox pattern has it.

import { count, distance, element, quoted } from "./text.js";

const PAUSE_MS = 120;

// `find` is given the box's text, and resolves to the suggestions. `onAccept` is given the chosen one.
export function suggestFor(input, list, find, onAccept) {
  let [offers, active, timer, latest] = [[], -1, 0, 0];

  function show(found) {
    latest++; // Drops a reply that is on its way.
    clearTimeout(timer);
    offers = found;
    list.replaceChildren(...offers.map(row));
    list.hidden = !offers.length;
    input.setAttribute("aria-expanded", !list.hidden);
    activate(-1);
  }

  function row(offer, index) {
    const note = element("span", {}, offer.places === null ? distance(offer.distance_m) : count(offer.places, "place"));
    const properties = { id: `suggestion-${index}`, role: "option", onclick: () => accept(offer) };
    return element("li", properties, quoted(offer.label), note);
  }

  function activate(index) {
    active = index;
    [...list.children].forEach((each, at) => each.setAttribute("aria-selected", at === index));
    input.setAttribute("aria-activedescendant", list.children[index]?.id ?? "");
  }

  function lookUp() {
    const started = ++latest;
    activate(-1);
    clearTimeout(timer);
    timer = setTimeout(async () => {
      const found = await find(input.value);
      if (started === latest) show(found);
    }, PAUSE_MS);
  }

  function accept(offer) {
    onAccept(offer);
    input.value = offer.text;
    show([]);
    input.dispatchEvent(new Event("input", { bubbles: true }));
    if (!offer.text.endsWith("=")) input.form.requestSubmit(); // A key still needs its value.
  }

  input.addEventListener("keydown", (event) => {
    const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    if (event.isComposing) return;
    if (step && list.hidden) lookUp();
    else if (step) activate((Math.max(active, step > 0 ? -1 : 0) + step + offers.length) % offers.length);
    else if (event.key === "Enter" && offers[active]) accept(offers[active]);
    else if (event.key === "Escape") show([]);
    else return;
    event.preventDefault();
  });
  input.addEventListener("input", lookUp);
  input.addEventListener("click", lookUp);
  input.addEventListener("blur", () => show([]));
  input.form.addEventListener("submit", () => show([]));
  list.addEventListener("mousedown", (event) => event.preventDefault()); // The box keeps the focus.
}
