"""Read coordinates and distances as people type or paste them.

Text with two readings is refused. No error repeats a coordinate, as it may be a position.
"""

import re
from typing import Literal, NamedTuple, TypeAlias
from urllib.parse import parse_qsl

from kdpnode.errors import BadInput
from kdpnode.geometry.map_links import PAIR, point_of, shared_point
from kdpnode.geometry.sphere import Point

Axis: TypeAlias = Literal["latitude", "longitude"]

MAX_TEXT_LENGTH = 200
MAX_LINK_LENGTH = 2000

NO_POSITION = "0,0 is what a device reports when it has no fix, so it is not taken as a position"

_HOW = "write latitude, then longitude, as LAT,LON in decimal degrees"
_LOOKALIKES = str.maketrans(
    dict.fromkeys("−–‐‑－", "-")
    | dict.fromkeys("º˚", "°")
    | dict.fromkeys("′’‘´", "'")
    | dict.fromkeys("″”“", '"')
    | dict(zip("，；．（）", ",;.()", strict=True))
)
_NUMBER = r"(?:\d+(?:[.,]\d+)?|\.\d+)"
_ANGLE = re.compile(
    rf"""(?:(?P<label>lat(?:itude)?|lon(?:g|gitude)?|lng)\ ?[:=]?\ ?)?
    (?:(?P<before>[nsew])\ ?)?
    (?P<sign>[-+])?(?P<degrees>{_NUMBER}(?:e-\d+|e\+\d+)?)
    (?:\ ?°
      |(?:\ ?°\ ?|\ )(?P<minutes>{_NUMBER})
       (?:\ ?'|(?:\ ?'\ ?|\ )(?P<seconds>{_NUMBER})(?:\ ?(?:"|''))?)?
    )?
    (?:\ ?(?P<after>[nsew]))?""",
    re.VERBOSE,
)
# Two angles meet at a separator, or at a hemisphere letter.
_BETWEEN = re.compile(r" ?[,;/] ?| |(?<=[nsew])(?=\d)|(?<=[\d°'\"])(?=[nsew]\d)")
_GEO_URI = re.compile(
    r"geo: ?([-+\d.]+), ?([-+\d.]+)(?:,[-+\d.]+)?(;[^?(]*)?(?: ?\([^?]*\))?(?:\?(.*))?"
)
_DISTANCE = re.compile(rf"({_NUMBER}) ?([a-z]*)")
_METRES_IN = {
    name: metres
    for names, metres in [
        (("", "m", "metre", "metres", "meter", "meters"), 1.0),
        (("km", "kilometre", "kilometres", "kilometer", "kilometers"), 1000.0),
        (("mi", "mile", "miles"), 1609.344),
        (("ft", "foot", "feet"), 0.3048),
    ]
    for name in names
}


class _Angle(NamedTuple):
    degrees: float
    axis: Axis | None  # Known from a label or a hemisphere letter.


def parse_point(text: str) -> Point:
    """Read a latitude and a longitude, a `geo:` URI, a map's link or a plus code."""
    if len(text) > MAX_LINK_LENGTH:
        raise BadInput(f"a position may be at most {MAX_LINK_LENGTH} characters, even as a link")
    if text.lstrip().lower().startswith("geo:"):
        point = _parse_geo_uri(_tidy(text, MAX_LINK_LENGTH))
    else:
        point = shared_point(text) or _parse_angles(_tidy(text))
    if point == Point(0, 0):
        raise BadInput(NO_POSITION)
    return point


def _parse_angles(text: str) -> Point:
    """Latitude comes first, unless labels or hemisphere letters say otherwise."""
    _refuse_o(text)
    if text[:1] + text[-1:] in ("()", "[]", "<>", "{}"):
        text = text[1:-1].strip()

    readings = []
    for gap in _BETWEEN.finditer(text):
        halves = text[: gap.start()], text[gap.end() :]
        # A comma cannot be the decimal mark if it is the separator too, or beside a point.
        if (gap[0] == "," or "." in text) and "," in "".join(halves):
            continue
        first, second = map(_ANGLE.fullmatch, halves)
        if first and second and _has_hemisphere(first) == _has_hemisphere(second):
            readings.append((first, second))
    if not readings:
        raise BadInput(f"these are not two coordinates; {_HOW}")
    if len(readings) > 1:
        raise BadInput(f"the coordinates are ambiguous, as they divide in two ways; {_HOW}")
    if "°" in text and _ANGLE.fullmatch(text):
        raise BadInput(f"this is ambiguous, as it could be one coordinate with minutes; {_HOW}")

    lat, lon = map(_angle, readings[0])
    if lat.axis and lat.axis == lon.axis:
        raise BadInput(f"both coordinates are marked as a {lat.axis}")
    if lat.axis == "longitude" or lon.axis == "latitude":
        lat, lon = lon, lat
    if abs(lon.degrees) <= 90 < abs(lat.degrees):
        raise BadInput("latitude must be between -90 and 90; it comes before longitude")
    return Point(lat.degrees, lon.degrees)


def parse_degrees(text: str, axis: Axis) -> float:
    """Read one coordinate, as in a table's cell. The caller checks its range."""
    _refuse_o(text := _tidy(text))
    match = _ANGLE.fullmatch(text)
    if not match:
        raise BadInput(f"the {axis} is not a number of degrees")
    angle = _angle(match)
    if angle.axis not in (None, axis):
        raise BadInput(f"the {axis} is marked as a {angle.axis}")
    return angle.degrees


def parse_distance_m(text: str) -> float:
    """Read a distance such as `500m` or `1.5km`. A bare number is metres."""
    match = _DISTANCE.fullmatch(_tidy(text))
    if not match or match[2] not in _METRES_IN:
        raise BadInput("a distance is a number with m, km, ft or mi, such as 500m or 1.5km")
    number, unit = match.groups()
    if re.fullmatch(r"[1-9]\d{0,2},\d{3}", number):
        raise BadInput(
            f"the distance {match[0]} is ambiguous; use a decimal point, or drop the comma"
        )
    metres = round(_number(number) * _METRES_IN[unit], 6)  # Makes 1.1km exactly 1100.
    if metres <= 0:
        raise BadInput("a distance must be more than zero")
    return metres


def _refuse_o(text: str) -> None:
    if re.search(r"(?<![a-z])o(?![a-z])", text) and re.search(r"\d", text):
        raise BadInput(
            "the letter O is ambiguous: it is east in German, and west in French and Spanish; "
            "write E or W"
        )


def _tidy(text: str, limit: int = MAX_TEXT_LENGTH) -> str:
    if len(text) > limit:
        raise BadInput(f"a coordinate or distance may be at most {limit} characters")
    return " ".join(text.translate(_LOOKALIKES).lower().split())


def _number(text: str) -> float:
    return float(text.replace(",", "."))


def _has_hemisphere(match: re.Match[str]) -> bool:
    return bool(match["before"] or match["after"])


def _angle(match: re.Match[str]) -> _Angle:
    hemisphere = match["before"] or match["after"]
    if hemisphere and (match["sign"] or (match["before"] and match["after"])):
        raise BadInput("a coordinate is ambiguous: give it one sign or one hemisphere letter")
    parts = [part for part in match.group("degrees", "minutes", "seconds") if part]
    if len(parts) > 1 and not (hemisphere or "°" in match[0]):
        raise BadInput("a coordinate is ambiguous: minutes need a ° sign or a hemisphere letter")
    if not all(part.isdecimal() for part in parts[:-1]):
        raise BadInput("only the last of degrees, minutes and seconds may have a fraction")
    if any(_number(part) >= 60 for part in parts[1:]):
        raise BadInput("minutes and seconds must be below 60")
    degrees = sum(_number(part) / 60**place for place, part in enumerate(parts))

    axes: set[Axis] = set()
    if hemisphere:
        axes.add("latitude" if hemisphere in "ns" else "longitude")
    if match["label"]:
        axes.add("latitude" if match["label"].startswith("lat") else "longitude")
    if len(axes) > 1:
        raise BadInput("a coordinate's label and hemisphere letter disagree")
    negative = match["sign"] == "-" or hemisphere in ("s", "w")
    return _Angle(-degrees if negative else degrees, axes.pop() if axes else None)


def _parse_geo_uri(text: str) -> Point:
    """RFC 5870, section 3.3. Altitude and uncertainty are dropped."""
    match = _GEO_URI.fullmatch(text)
    if not match:
        raise BadInput("a geo: URI has the form geo:LAT,LON")
    lat, lon, parameters, query = match.groups("")
    if any(part.startswith("crs=") and part != "crs=wgs84" for part in parameters.split(";")):
        raise BadInput("a geo: URI must use the wgs84 coordinate system")
    point = Point(parse_degrees(lat, "latitude"), parse_degrees(lon, "longitude"))
    # Android writes geo:0,0?q=... for a pin or a search, where 0,0 is only a placeholder.
    if "q=" in query and point == Point(0, 0):
        if pin := PAIR.fullmatch(dict(parse_qsl(query)).get("q", "")):
            return point_of(pin)
        raise BadInput(f"this geo: URI is a search, not a point; {_HOW}")
    return point
