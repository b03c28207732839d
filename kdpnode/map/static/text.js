// Words and elements. Strings become text nodes, never markup.

export const $ = (selector) => document.querySelector(selector);

export function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

export const strong = (...children) => element("strong", {}, ...children);

// Rewriting a live region makes a screen reader say it again, and drops the reader's selection.
export function fill(parent, ...children) {
  const text = children.map((child) => child.textContent ?? child).join("");
  if (parent.textContent !== text) parent.replaceChildren(...children);
}

export function banner(box, text) {
  fill(box, text);
  box.hidden = !text;
}

// Spell out the characters that are invisible or would reorder the words round them.
export function plain(value, limit = 300) {
  const text = typeof value === "string" ? value : JSON.stringify(value);
  const shown = text.length > limit ? `${text.slice(0, limit)}…` : text;
  return shown.replace(/[\p{Cc}\p{Cs}\p{Zl}\p{Zp}\p{Bidi_Control}]/gu, (character) => {
    return `\\u${character.charCodeAt(0).toString(16).padStart(4, "0")}`;
  });
}

// Other people's text, kept from turning its neighbours right to left.
export const quoted = (value) => element("bdi", {}, plain(value));

export const nameOf = ({ properties, id }) => properties.name || (id ?? "Unnamed place");

// A filter or a selection, in which null stands for any value.
export const pairsText = (pairs) => Object.entries(pairs).map(([key, value]) => `${key}=${value ?? "*"}`).join(", ");

export const count = (n, noun) => `${n.toLocaleString("en")} ${noun}${n === 1 ? "" : "s"}`;

export function sentence(text) {
  const shown = plain(text, 1000);
  return shown.startsWith("kdp ") ? shown : shown.charAt(0).toUpperCase() + shown.slice(1);
}

export function distance(metres) {
  if (Math.round(metres) < 1000) return `${Math.round(metres)}\u00a0m`;
  return `${+(metres / 1000).toPrecision(3)}\u00a0km`;
}

export function size(bytes) {
  return bytes < 2 ** 20 ? `${Math.ceil(bytes / 1024)}\u00a0KiB` : `${(bytes / 2 ** 20).toFixed(1)}\u00a0MiB`;
}

export function age(seconds) {
  if (seconds >= 172_800) return `${Math.round(seconds / 86_400)} days`;
  if (seconds >= 7200) return `${Math.round(seconds / 3600)} h`;
  return seconds >= 120 ? `${Math.round(seconds / 60)} min` : `${Math.round(seconds)} s`;
}
