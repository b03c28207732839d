// The projection, and shapes as lists of GeoJSON's [lon, lat].
//
// It is equirectangular, true to scale at the view's centre. So squares are rectangles, GeoJSON's
// edges are straight, and the poles are on the map.

const RADIAN = Math.PI / 180;
export const METRES_PER_DEGREE = 6371008.8 * RADIAN;
const MAX_PIXELS_PER_DEGREE = 20 * METRES_PER_DEGREE;
const DISC_CORNERS = 96;

export const wrap = (lon) => lon - 360 * Math.round(lon / 360);
export const clamp = (value, low, high) => Math.min(high, Math.max(low, value));
export const lonLat = ({ lat, lon }) => [lon, lat];
const shrink = (lat) => Math.max(1e-4, Math.cos(lat * RADIAN));

export class View {
  lon = 0;
  lat = 0;
  scale = 2; // Pixels to a degree of latitude.
  width = 1;
  height = 1;

  get lonScale() {
    return Math.max(this.scale * shrink(this.lat), this.width / 360);
  }

  // A line is moved by whole turns, so that it does not tear at the antimeridian or opposite it.
  line(points) {
    const [west, , east] = extent(points);
    const middle = (west + east) / 2;
    const [shift, lonScale] = [wrap(middle - this.lon) - middle, this.lonScale];
    return points.map(([lon, lat]) => [
      this.width / 2 + (lon + shift) * lonScale,
      this.height / 2 - (lat - this.lat) * this.scale,
    ]);
  }

  pixel(point) {
    return this.line([point])[0];
  }

  point([x, y]) {
    return [
      wrap(this.lon + (x - this.width / 2) / this.lonScale),
      clamp(this.lat - (y - this.height / 2) / this.scale, -90, 90),
    ];
  }

  shows([x, y]) {
    return x >= 0 && x <= this.width && y >= 0 && y <= this.height;
  }

  pin([lon, lat], [x, y]) {
    this.lat = clamp(lat + (y - this.height / 2) / this.scale, -90, 90);
    this.lon = wrap(lon - (x - this.width / 2) / this.lonScale);
  }

  zoom(factor, pixel) {
    const point = this.point(pixel);
    this.scale = clamp(this.scale * factor, this.height / 180, MAX_PIXELS_PER_DEGREE);
    this.pin(point, pixel);
  }

  fit(points) {
    const first = points[0][0];
    const [west, south, east, north] = extent(points.map(([lon, lat]) => [wrap(lon - first), lat]));
    [this.lon, this.lat] = [wrap(first + (west + east) / 2), (south + north) / 2];
    const across = (this.width - 40) / ((east - west) * shrink(this.lat));
    const scale = Math.min(across, (this.height - 60) / (north - south), MAX_PIXELS_PER_DEGREE);
    this.scale = Math.max(scale, this.height / 180);
  }
}

export function extent(points) {
  const box = [Infinity, Infinity, -Infinity, -Infinity];
  for (const [x, y] of points) {
    [box[0], box[1]] = [Math.min(box[0], x), Math.min(box[1], y)];
    [box[2], box[3]] = [Math.max(box[2], x), Math.max(box[3], y)];
  }
  return box;
}

export function corners([west, south, east, north]) {
  return [[west, south], [east, south], [east, north], [west, north], [west, south]];
}

// The outline of a disc on the sphere. Its longitudes run on past ±180.
export function disc({ lat, lon }, metres) {
  const [from, arc] = [lat * RADIAN, (metres / METRES_PER_DEGREE) * RADIAN];
  const start = lat < 0 ? Math.PI : 0; // Poleward, so that a cap is cut opposite its centre.
  const outline = Array.from({ length: DISC_CORNERS }, (_, index) => {
    const bearing = start + (2 * Math.PI * (index + 0.5)) / DISC_CORNERS;
    const [north, east] = [Math.sin(arc) * Math.cos(bearing), Math.sin(arc) * Math.sin(bearing)];
    const outward = Math.cos(arc) * Math.cos(from) - north * Math.sin(from);
    const up = Math.cos(arc) * Math.sin(from) + north * Math.cos(from);
    return [lon + Math.atan2(east, outward) / RADIAN, Math.atan2(up, Math.hypot(outward, east)) / RADIAN];
  });
  if (Math.abs(from) + arc > Math.PI / 2) {
    const pole = 90 * Math.sign(lat);
    outline.push([outline.at(-1)[0], pole], [outline[0][0], pole]);
  }
  return [...outline, outline[0]];
}

// Break any geometry into points, lines and polygons, each as a list of lines.
export function parts({ type, coordinates, geometries }) {
  if (type === "GeometryCollection") return geometries.flatMap(parts);
  const kind = type.replace("Multi", "");
  return (kind === type ? [coordinates] : coordinates)
    .map((each) => ({ kind, lines: { Point: [[each]], LineString: [each], Polygon: each }[kind] }))
    .filter(({ lines }) => lines?.[0]?.[0]?.length);
}

export function metresBetween(a, b) {
  const haversine = (degrees) => Math.sin((degrees * RADIAN) / 2) ** 2;
  const sum = haversine(b.lat - a.lat) + shrink(a.lat) * shrink(b.lat) * haversine(b.lon - a.lon);
  return (2 * Math.asin(Math.sqrt(Math.min(1, sum))) * METRES_PER_DEGREE) / RADIAN;
}

// The point of a geometry's lines that is nearest to `origin`. A road's corners may all be far away.
export function nearestPoint(geometry, origin) {
  const lines = parts(geometry).flatMap((part) => part.lines);
  if (!origin) return lines[0][0];
  const across = shrink(origin.lat);
  let [best, least] = [null, Infinity];
  for (const line of lines) {
    line.forEach(([lon, lat], index) => {
      const [toLon, toLat] = line[index + 1] ?? [lon, lat];
      const [dx, dy] = [(toLon - lon) * across, toLat - lat];
      const [x, y] = [wrap((lon + toLon) / 2 - origin.lon) * across - dx / 2, lat - origin.lat];
      const share = clamp(-(x * dx + y * dy) / (dx * dx + dy * dy || 1), 0, 1);
      const gap = Math.hypot(x + share * dx, y + share * dy);
      if (gap < least) [best, least] = [[lon + share * (toLon - lon), lat + share * dy], gap];
    });
  }
  return best;
}

// The largest of 1, 2 and 5 times a power of ten that is at most `limit`.
export function roundBelow(limit) {
  const power = 10 ** Math.floor(Math.log10(limit));
  return power * ([5, 2].find((step) => step * power <= limit) ?? 1);
}
