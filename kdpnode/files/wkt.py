"""Read a geometry in well-known text, as GDAL, QGIS and PostGIS put it in a table's cell."""

import re

import msgspec

from kdpnode.errors import BadInput
from kdpnode.geometry.features import Geometry

_KINDS = {
    f"{multi}{kind}".upper(): f"{multi}{kind}"
    for multi in ("", "Multi")
    for kind in ("Point", "LineString", "Polygon")
}
_WKT = re.compile(r"(?:SRID=4326;)?([A-Z]+?) ?(?:ZM?|M)? ?(EMPTY|\(.*\))", re.DOTALL)
_POSITION = re.compile(r"[^(),\s][^(),]*")
_BRACKETS = str.maketrans("()", "[]")


def parse_wkt(text: str) -> Geometry:
    """Return GeoJSON, without altitudes. The caller checks its coordinates."""
    match = _WKT.fullmatch(text.upper())
    if not match or match[1] not in _KINDS:
        raise BadInput("the geometry is not a point, line or polygon in WKT and WGS 84")
    kind = _KINDS[match[1]]
    if match[2] == "EMPTY":
        return {"type": kind, "coordinates": []}
    # A MultiPoint may bracket each of its points, or not.
    body = f"({re.sub('[()]', '', match[2])})" if kind == "MultiPoint" else match[2]
    try:
        nested = _POSITION.sub(lambda found: str([*map(float, found[0].split()[:2])]), body)
        coordinates = msgspec.json.decode(nested.translate(_BRACKETS))
        if kind == "Point":
            [coordinates] = coordinates
    except (ValueError, msgspec.DecodeError, RecursionError):
        raise BadInput(f"the geometry's coordinates are not those of a {kind}") from None
    return {"type": kind, "coordinates": coordinates}
