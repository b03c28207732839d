// Draws one frame on a canvas, in the style sheet's colours, and remembers what can be clicked.

import { METRES_PER_DEGREE, roundBelow, wrap } from "./geo.js";

const REACH_PX = matchMedia("(pointer: coarse)").matches ? 18 : 10;

export class Pen {
  #targets = [];
  #marks = []; // Boxes that a label avoids if it can.
  written = []; // Boxes of text and controls, which no label may cover.

  constructor(canvas, view) {
    this.view = view;
    this.context = canvas.getContext("2d");
    const style = getComputedStyle(canvas);
    const colours = {};
    this.colour = (name) => (colours[name] ??= style.getPropertyValue(`--${name}`));
    this.font = style.fontFamily;
    canvas.width = Math.round(view.width * devicePixelRatio);
    canvas.height = Math.round(view.height * devicePixelRatio);
    this.context.scale(devicePixelRatio, devicePixelRatio);
    this.context.lineJoin = "round";
    this.context.fillStyle = this.colour("ground");
    this.context.fillRect(0, 0, view.width, view.height);
  }

  #paint(path, { fill, tint = 1, stroke, width = 1, alpha = 1, dash = [] }) {
    const { context } = this;
    if (fill) {
      Object.assign(context, { fillStyle: this.colour(fill), globalAlpha: tint });
      context.fill(path, "evenodd");
    }
    if (stroke) {
      Object.assign(context, { strokeStyle: this.colour(stroke), globalAlpha: alpha, lineWidth: width });
      context.setLineDash(dash);
      context.stroke(path);
    }
    context.globalAlpha = 1;
  }

  trace(lines, style) {
    const path = new Path2D();
    for (const line of lines) line.forEach(([x, y], index) => path[index ? "lineTo" : "moveTo"](x, y));
    this.#paint(path, style);
    return path;
  }

  shape(lines, style, target) {
    const { view } = this;
    const turn = 360 * view.lonScale;
    // When much of the world is in view, a wide shape may leave by one side and return by the other.
    const shifts = turn < 2 * view.width ? [-turn, 0, turn] : [0];
    const copies = lines.flatMap((line) => {
      const pixels = view.line(line);
      return shifts.map((shift) => pixels.map(([x, y]) => [x + shift, y]));
    });
    const path = this.trace(copies, style);
    if (target) this.#targets.push({ path, filled: Boolean(style.fill), target });
  }

  // Every halo goes under every dot, or a crowd of dots would paint one another out.
  dots(dots, radius, { fill, halo }) {
    const { context } = this;
    const shown = dots.map(({ point, target }) => ({ pixel: this.view.pixel(point), target }))
      .filter(({ pixel }) => this.view.shows(pixel));
    for (const [colour, size] of [...(halo ? [["card", radius + 1.2]] : []), [fill, radius]]) {
      context.fillStyle = this.colour(colour);
      for (const { pixel } of shown) {
        context.beginPath();
        context.arc(...pixel, size, 0, 2 * Math.PI);
        context.fill();
      }
    }
    for (const dot of shown.filter(({ target }) => target)) {
      this.#targets.push(dot);
      this.reserve(dot.pixel, radius);
    }
  }

  ring(point, radius, style) {
    const pixel = this.view.pixel(point);
    const path = new Path2D();
    path.arc(...pixel, radius, 0, 2 * Math.PI);
    this.#paint(path, style);
    this.reserve(pixel, radius + 2);
  }

  cross([x, y]) {
    this.trace([[[x - 12, y], [x + 12, y]], [[x, y - 12], [x, y + 12]]], { stroke: "ink" });
  }

  reserve([x, y], radius) {
    this.#marks.push([x - radius, y - radius, x + radius, y + radius]);
  }

  keepClear({ offsetLeft, offsetTop, offsetWidth, offsetHeight }) {
    if (offsetWidth) this.written.push([offsetLeft, offsetTop, offsetLeft + offsetWidth, offsetTop + offsetHeight]);
  }

  // Write beside a point, on the first side that is free. Only a `vital` label may cover a mark.
  // Return whether there was room.
  label(point, text, { colour = "ink", vital = false, gap = 9 } = {}) {
    const [x, y] = this.view.pixel(point);
    if (!this.view.shows([x, y])) return false;
    const width = this.#measure(text, vital ? "bold 13px" : "12px");
    const sides = [[gap, -7], [-gap - width, -7], [-width / 2, -gap - 14], [-width / 2, gap]];
    return this.#place(text, width, sides.map(([right, down]) => [x + right, y + down]), colour, vital);
  }

  // Write in the first corner of a box that is free, if it has room.
  caption([west, south, east, north], text) {
    const [[left, top], [right, bottom]] = this.view.line([[west, north], [east, south]]);
    const width = this.#measure(text, "bold 12px");
    if (width + 12 > right - left || bottom - top < 24) return;
    const corners = [top + 5, bottom - 19].flatMap((y) => [[left + 6, y], [right - 6 - width, y]]);
    this.#place(text, width, corners, "seen");
  }

  #measure(text, font) {
    this.context.font = `${font} ${this.font}`;
    return this.context.measureText(text).width;
  }

  // Write at the first of `corners` where the text fits, or else nowhere.
  #place(text, width, corners, colour, vital = false) {
    const boxes = corners.map(([x, y]) => [x, y, x + width, y + 14])
      .filter((box) => this.view.shows(box) && this.view.shows(box.slice(2)) && !overlaps(box, this.written));
    const box = boxes.find((each) => !overlaps(each, this.#marks)) ?? (vital && boxes[0]);
    if (!box) return false;
    this.written.push([box[0] - 3, box[1], box[2] + 3, box[3]]);
    this.#write(text, box[0], box[1] + 11, colour);
    return true;
  }

  #write(text, x, y, colour) {
    const { context } = this;
    Object.assign(context, { strokeStyle: this.colour("ground"), fillStyle: this.colour(colour), lineWidth: 3 });
    context.setLineDash([]);
    context.strokeText(text, x, y);
    context.fillText(text, x, y);
  }

  // Draw the lines, and return a function that names them wherever there is still room.
  graticule() {
    const { lon, lat, scale, lonScale, width, height } = this.view;
    const names = [];
    for (const [value, name] of ticks(lon, width, lonScale, "EW")) {
      const x = width / 2 + (value - lon) * lonScale;
      this.trace([[[x, 0], [x, height]]], { stroke: "grid" });
      names.push([name, [x + 3, height - 15]]);
    }
    for (const [value, name] of ticks(lat, height, scale, "NS")) {
      if (Math.abs(value) > 90) continue;
      const y = height / 2 - (value - lat) * scale;
      this.trace([[[0, y], [width, y]]], { stroke: "grid" });
      names.push([name, [4, y - 14]]);
    }
    return () => names.forEach(([name, corner]) => this.#place(name, this.#measure(name, "10px"), [corner], "soft"));
  }

  // Keep room for the bar, and return a function that draws it.
  scaleBar() {
    const { scale, width, height } = this.view;
    const metres = roundBelow((100 / scale) * METRES_PER_DEGREE);
    const length = (metres / METRES_PER_DEGREE) * scale;
    const [x, y] = [width - 14, height - 20];
    const text = metres < 1000 ? `${metres} m` : `${metres / 1000} km`;
    this.written.push([x - length - 8, y - 18, width, y + 2]);
    return () => {
      this.trace([[[x - length, y - 5], [x - length, y], [x, y], [x, y - 5]]], { stroke: "ink", width: 1.5 });
      this.#write(text, x - length / 2 - this.#measure(text, "11px") / 2, y - 6, "ink");
    };
  }

  // The nearest dot within reach, or else the topmost line or polygon.
  targetAt([x, y]) {
    let [found, reach] = [null, REACH_PX];
    for (const { pixel, target } of this.#targets) {
      const gap = pixel && Math.hypot(pixel[0] - x, pixel[1] - y);
      if (gap <= reach) [found, reach] = [target, gap];
    }
    if (found) return found;
    const { context } = this;
    const at = [x * devicePixelRatio, y * devicePixelRatio];
    context.lineWidth = REACH_PX;
    context.setLineDash([]);
    return this.#targets.findLast(({ path, filled }) => {
      if (!path) return false;
      return context.isPointInStroke(path, ...at) || (filled && context.isPointInPath(path, ...at, "evenodd"));
    })?.target;
  }
}

function overlaps([left, top, right, bottom], boxes) {
  return boxes.some((box) => left < box[2] && box[0] < right && top < box[3] && box[1] < bottom);
}

function* ticks(centre, pixels, scale, [positive, negative]) {
  const limit = 190 / scale;
  const step = limit > 30 ? 30 : roundBelow(limit);
  const decimals = Math.max(0, -Math.floor(Math.log10(step) + 1e-9));
  const half = pixels / 2 / scale;
  for (let index = Math.ceil((centre - half) / step); index * step <= centre + half; index++) {
    const degrees = +wrap(index * step).toFixed(decimals);
    const side = degrees % 180 === 0 ? "" : degrees > 0 ? positive : negative;
    yield [index * step, `${Math.abs(degrees).toFixed(decimals)}°${side}`];
  }
}
