"""Read what a maps app's share button gives: a link or a plus code. No link is ever fetched."""

import re
from string import ascii_lowercase, ascii_uppercase, digits
from urllib.parse import parse_qsl, unquote_plus, urlsplit

from kdpnode.errors import BadInput
from kdpnode.geometry.sphere import Point

_COPY = "open it in the maps app, and copy the coordinates from there"
_DEGREES = r"([-+]?\d{1,3}(?:\.\d+)?)"
PAIR = re.compile(rf"(?:loc:)? ?{_DEGREES} ?[,~] *{_DEGREES}(?: ?\(.*\))?")  # Then perhaps a label.

# Other sites put longitude first, or shift their maps, so only their labelled values are read.
_LATITUDE_FIRST = re.compile(
    r"(.*\.)?(google(\.com?)?(\.\w\w)?|apple\.com|openstreetmap\.org|osm\.org|osmand\.net"
    r"|bing\.com|waze\.com)"
)
# A pin comes before the centre of the view, which may be far from it.
_PIN_PARAMETERS = ("coordinate", "pin", "q", "query", "ll")
_PIN_PATHS = (rf"!3d{_DEGREES}!4d{_DEGREES}", rf"/(?:place|search)/{_DEGREES}, ?{_DEGREES}(?:/|$)")
_VIEW_PARAMETERS = ("center", "cp")
_VIEW_PATHS = (rf"/@{_DEGREES},{_DEGREES}", rf"#(?:map=)?[\d.]+/{_DEGREES}/{_DEGREES}")
_LABELS = (("mlat", "mlon"), ("lat", "lon"), ("lat", "lng"), ("latitude", "longitude"))

_SHORT_LINK_DIGITS = f"{ascii_uppercase}{ascii_lowercase}{digits}_~"
_PLUS_DIGITS = "23456789CFGHJMPQRVWX"
_PLUS_CODE = re.compile(rf"([{_PLUS_DIGITS}]{{2,8}})\+([{_PLUS_DIGITS}]{{2,7}})?(?:[ ,].*)?")


def shared_point(text: str) -> Point | None:
    """Return None if `text` is neither. A link may follow the name of its place."""
    if link := re.search(r"https?://\S+", text, re.IGNORECASE):
        return _link(link[0])
    return _plus_code(text.strip())


def _link(text: str) -> Point:
    try:
        url = urlsplit(text)
    except ValueError:
        raise BadInput(f"this link is not valid; {_COPY}") from None
    values = dict(parse_qsl(url.query))
    if re.search(r"/dir(ections)?\b", url.path) or values.keys() & {"daddr", "destination"}:
        raise BadInput("this link is a route, not a point; share one place instead")
    for lat, lon in _LABELS:
        if pair := PAIR.fullmatch(f"{values.get(lat)},{values.get(lon)}"):
            return point_of(pair)
    if url.hostname == "plus.codes" and (point := _plus_code(url.path[1:].replace("%2B", "+"))):
        return point
    if _LATITUDE_FIRST.fullmatch(url.hostname or ""):
        if code := re.fullmatch(r"/go/([\w~]{1,12})-*", url.path, re.ASCII):
            return _osm_short_link(code[1])
        path = unquote_plus(f"{url.path}#{url.fragment}").removesuffix("#")
        for names, patterns in (_PIN_PARAMETERS, _PIN_PATHS), (_VIEW_PARAMETERS, _VIEW_PATHS):
            pairs = [PAIR.fullmatch(values.get(name, "")) for name in names]
            # Of the places in Google's `data`, the last is the one that is shown.
            pairs += [found for each in patterns for found in [*re.finditer(each, path)][-1:]]
            if pair := next(filter(None, pairs), None):
                return point_of(pair)
    raise BadInput(f"this link shows no latitude and longitude, and is never fetched; {_COPY}")


def point_of(pair: re.Match[str]) -> Point:
    return Point(float(pair[1]), float(pair[2]))


def _osm_short_link(code: str) -> Point:
    """Each character holds three bits of longitude and three of latitude, interleaved."""
    bits = "".join(f"{_SHORT_LINK_DIGITS.index(char):06b}" for char in code)
    x, y = (int(bits[start::2], 2) / 8 ** len(code) for start in (0, 1))
    return Point(180 * y - 90, 360 * x - 180)


def _plus_code(text: str) -> Point | None:
    """Return the centre of an Open Location Code's area."""
    match = _PLUS_CODE.fullmatch(text.upper())
    if not match or (len(match[1]) < 8 and match[0].replace("+", "").strip(digits + " ,.-") == ""):
        return None
    if len(match[1]) < 8:
        raise BadInput("this plus code is short; give the full one, with 8 characters before the +")
    numbers = [_PLUS_DIGITS.index(char) for char in match[1] + (match[2] or "")]
    south, west, height, width = -90.0, -180.0, 400.0, 400.0
    for row, column in zip(numbers[0:10:2], numbers[1:10:2], strict=True):
        height, width = height / 20, width / 20
        south, west = south + row * height, west + column * width
    for number in numbers[10:]:  # Each picks one of five rows and four columns.
        height, width = height / 5, width / 4
        south, west = south + number // 4 * height, west + number % 4 * width
    return Point(south + height / 2, west + width / 2)
