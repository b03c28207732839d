// One map: it pans and zooms by mouse, touch and keyboard, and reports clicks.

import { View, clamp, extent } from "./geo.js";
import { Pen } from "./pen.js";
import { $, fill } from "./text.js";

const DRAG_PX = 5;
const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };
const ZOOMS = { "+": 1.6, "=": 1.6, "-": 1 / 1.6 };

export class Pane {
  view = new View();
  #pointers = new Map();
  #pressedAt = null;
  #before = null; // The view and `#steered` at the last press.
  #popupAt = null;
  #opener = null; // What had the focus before the popup took it.
  #followed = null;
  #steered = false; // Whether the user has moved the view since it was last fitted.

  // `layers.draw(pen)` paints the map, and `layers.subject()` gives the points to keep in view.
  // `layers.inputs()` gives values that change whenever either would.
  // `onClick` is given the pane, the point and its target, and `onDraw` the view.
  constructor(section, layers, onClick, onDraw = () => {}) {
    const frame = section.querySelector(".map");
    frame.append($("#pane").content.cloneNode(true));
    [this.canvas, this.zoomBox, this.hintBox, this.popupBox] = frame.children;
    Object.assign(this, { layers, onClick, onDraw });
    const listen = (type, handler) => this.canvas.addEventListener(type, handler, { passive: false });
    listen("pointerdown", (event) => this.#press(event));
    listen("pointermove", (event) => this.#drag(event));
    listen("pointerup", (event) => this.#pointers.delete(event.pointerId));
    listen("pointercancel", () => this.#cancel());
    listen("wheel", (event) => this.#wheel(event));
    listen("click", (event) => this.#pressedAt && event.detail < 2 && this.#click(this.#pressedAt));
    listen("dblclick", (event) => {
      this.closePopup();
      this.#steer((view) => view.zoom(2, pixelOf(event)));
    });
    listen("focus", () => this.draw());
    listen("blur", () => this.draw());
    // The keys work from the zoom buttons too, where Enter is the button's own.
    frame.addEventListener("keydown", (event) => {
      const ours = event.target === this.canvas || (this.zoomBox.contains(event.target) && event.key !== "Enter");
      if (ours && !event.ctrlKey && !event.metaKey && !event.altKey && this.#key(event.key)) event.preventDefault();
    });
    document.addEventListener("keydown", ({ key }) => key === "Escape" && this.closePopup());
    for (const button of frame.querySelectorAll("[data-key]")) {
      button.addEventListener("click", () => this.#key(button.dataset.key));
    }
    matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => this.draw());
    new ResizeObserver(() => (this.#steered ? this.draw() : this.fit())).observe(frame);
  }

  get #centre() {
    return [this.view.width / 2, this.view.height / 2];
  }

  #measure() {
    this.view.width = this.canvas.clientWidth || 1;
    this.view.height = this.canvas.clientHeight || 1;
  }

  draw() {
    if (!this.canvas.clientWidth) return;
    this.#measure();
    this.pen = new Pen(this.canvas, this.view);
    for (const box of [this.zoomBox, this.hintBox]) this.pen.keepClear(box);
    const finishing = [this.pen.graticule(), this.pen.scaleBar()];
    this.layers.draw(this.pen);
    for (const finish of finishing) finish();
    if (this.canvas.matches(":focus-visible")) this.pen.cross(this.#centre);
    if (this.#popupAt) this.#placePopup();
    this.onDraw(this.view);
  }

  fit() {
    this.#measure();
    const points = this.layers.subject();
    if (points.length) this.view.fit(points);
    this.#steered = false;
    this.draw();
  }

  // Keep the subject in view, unless the user is looking at something else. If it is in view and
  // large enough already, stay: a map that jumps is hard to read.
  follow() {
    // Most polls change nothing, and a large answer is slow to draw.
    const inputs = JSON.stringify(this.layers.inputs());
    if (inputs === this.#followed) return;
    this.#followed = inputs;
    const { view } = this;
    const pixels = this.layers.subject().map((point) => view.pixel(point));
    const [left, top, right, bottom] = extent(pixels);
    const large = Math.max((right - left) / view.width, (bottom - top) / view.height) > 0.4;
    if (this.#steered || this.#popupAt || (large && pixels.every((pixel) => view.shows(pixel)))) this.draw();
    else this.fit();
  }

  // Let the next `follow` choose the view again.
  reset() {
    this.closePopup();
    this.#steered = false;
    this.#followed = null;
  }

  hint(text) {
    fill(this.hintBox, text);
  }

  popup(point, ...children) {
    if (!this.view.shows(this.view.pixel(point))) this.view.pin(point, this.#centre);
    this.#popupAt = point;
    if (!this.popupBox.contains(document.activeElement)) this.#opener = document.activeElement;
    this.popupBox.replaceChildren(...children);
    this.popupBox.hidden = false;
    this.popupBox.scrollTop = 0;
    this.draw();
    this.popupBox.querySelector("button")?.focus({ preventScroll: true });
  }

  closePopup() {
    if (!this.#popupAt) return;
    if (this.popupBox.contains(document.activeElement)) {
      const usable = this.#opener.isConnected && this.#opener !== document.body;
      (usable ? this.#opener : this.canvas).focus({ preventScroll: true });
    }
    this.#popupAt = null;
    this.popupBox.hidden = true;
    this.draw();
  }

  #placePopup() {
    const [x, y] = this.view.pixel(this.#popupAt);
    this.pen.ring(this.#popupAt, 8, { stroke: "ink", width: 2 });
    const { offsetWidth, offsetHeight, style } = this.popupBox;
    const above = y - offsetHeight - 14;
    style.left = `${clamp(x - offsetWidth / 2, 4, this.view.width - offsetWidth - 4)}px`;
    style.top = `${clamp(above > 0 ? above : y + 14, 4, this.view.height - offsetHeight - 4)}px`;
  }

  #click(pixel) {
    const target = this.pen.targetAt(pixel);
    // A click that only dismisses a popup should not open another.
    const dismissing = this.#popupAt && !target;
    this.closePopup();
    if (!dismissing) this.onClick(this, this.view.point(pixel), target);
  }

  #steer(change) {
    change(this.view);
    this.#steered = true;
    this.draw();
  }

  #press(event) {
    if (event.button) return;
    this.#before = [{ ...this.view }, this.#steered];
    this.canvas.setPointerCapture(event.pointerId);
    this.#pointers.set(event.pointerId, pixelOf(event));
    this.#pressedAt = this.#pointers.size === 1 ? pixelOf(event) : null;
  }

  #drag(event) {
    const [from, to] = [this.#pointers.get(event.pointerId), pixelOf(event)];
    if (!from) {
      this.canvas.style.cursor = this.pen?.targetAt(to) ? "pointer" : "";
      return;
    }
    if (this.#pressedAt && gap(this.#pressedAt, to) < DRAG_PX) return;
    this.#pressedAt = null;
    const other = [...this.#pointers.values()].find((pixel) => pixel !== from);
    this.#pointers.set(event.pointerId, to);
    this.#steer((view) => {
      if (other) view.zoom(gap(other, to) / gap(other, from) || 1, other);
      else view.pin(view.point(from), to);
    });
  }

  // The browser has taken the gesture to scroll the page, so its start was no pan.
  #cancel() {
    if (!this.#pointers.size) return;
    this.#pointers.clear();
    Object.assign(this.view, this.#before[0]);
    this.#steered = this.#before[1];
    this.draw();
  }

  #wheel(event) {
    event.preventDefault();
    const pixels = event.deltaY * (event.deltaMode ? 30 : 1);
    this.#steer((view) => view.zoom(2 ** (-pixels / 300), pixelOf(event)));
  }

  #key(key) {
    const centre = this.#centre;
    if (key in ARROWS) {
      const ahead = centre.map((value, axis) => value + 40 * ARROWS[key][axis]);
      this.#steer((view) => view.pin(view.point(ahead), centre));
    } else if (key in ZOOMS) this.#steer((view) => view.zoom(ZOOMS[key], centre));
    else if (key === "0") this.fit();
    else if (key === "Enter") this.#click(centre);
    else return false;
    return true;
  }
}

const pixelOf = (event) => [event.offsetX, event.offsetY];
const gap = (a, b) => Math.hypot(a[0] - b[0], a[1] - b[1]);
