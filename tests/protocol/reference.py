"""Parts of the specification, worked out anew from its text. Nothing here imports the node."""

import hmac
import struct
from math import asin, atan2, ceil, cos, degrees, exp, floor, log, pi, radians, sin, sqrt

EARTH_M = 6_371_008.8


def with_bytes(value):
    """Replace each {"hex": ...} in a vector with the bytes that it stands for."""
    if isinstance(value, list):
        return [with_bytes(item) for item in value]
    return bytes.fromhex(value["hex"]) if isinstance(value, dict) and "hex" in value else value


def roundest(after, last):
    for zeros in range(128, -1, -1):
        key = ((after >> zeros) + 1 << zeros) % 2**128
        if 0 < (key - after) % 2**128 <= (last - after) % 2**128:
            return key
    raise ValueError("the arc is empty")


def quantile_m(share, r):
    low, high = 0.0, 20.0
    for _ in range(60):
        x = (low + high) / 2
        low, high = (x, high) if 1 - (1 + x) * exp(-x) < share else (low, x)
    return low * r / log(4)


def margin_m(r):
    return ceil(1.5 * sqrt(2) * r + quantile_m(0.999, r) + 11)


def _cell(key, side_m, lat, lon):
    """Return the centre of the cell that holds a point, and the cell's pair of normal numbers."""

    def uniforms(label, row, column):
        digest = hmac.digest(key, label + struct.pack(">qq", row, column), "sha256")
        return [(int.from_bytes(digest[at : at + 8]) >> 11) / 2**53 for at in (0, 8)]

    h, s = degrees(side_m / EARTH_M), uniforms(b"rows", 0, 0)[0]
    row = floor(lat / h - s)
    south, north = (max(-90, min(90, (row + s + edge) * h)) for edge in (0, 1))
    nearest = 0 if south <= 0 <= north else min(abs(south), abs(north))
    n, t = max(1, ceil(360 * cos(radians(nearest)) / h)), uniforms(b"cols", row, 0)[0]
    column = floor(lon * n / 360 - t) % n
    u, v = uniforms(b"draw", row, column)
    normals = [sqrt(-2 * log(1 - v)) * wave(2 * pi * u) for wave in (cos, sin)]
    return ((south + north) / 2, _wrapped((column + t + 0.5) * 360 / n)), normals


def anchor(secret, network, r, share, lat, lon):
    key = hmac.digest(secret, network + struct.pack(">d", r), "sha256")
    centre, own = _cell(key, 2 * r, lat, lon)
    _, shared = _cell(hmac.digest(key, b"districts", "sha256"), 64 * r, *centre)
    x, y = (sqrt(1 - share) * a + sqrt(share) * b for a, b in zip(own, shared, strict=True))
    arc = quantile_m(0.999 * (1 - exp(-(x * x + y * y) / 2)), r) / EARTH_M
    start, bearing = radians(centre[0]), atan2(y, x)
    end = asin(sin(start) * cos(arc) + cos(start) * sin(arc) * cos(bearing))
    turn = atan2(sin(bearing) * sin(arc) * cos(start), cos(arc) - sin(start) * sin(end))
    lat, lon = round(degrees(end), 4), _wrapped(centre[1] + degrees(turn))
    step = min(round(1 / cos(radians(lat))), 900_000) / 10_000
    return [lat, round(_wrapped(round(lon / step) * step), 4)]


def _wrapped(lon):
    return (lon + 180) % 360 - 180
