"""Read places from a CSV table or from GeoJSON (RFC 7946)."""

import logging
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Literal

import msgspec

from kdpnode.errors import BadInput
from kdpnode.files.reading import as_typed, read_text
from kdpnode.files.table import MissingColumns, Table, parse_table
from kdpnode.files.wkt import parse_wkt
from kdpnode.geometry.features import Feature, Geometry
from kdpnode.geometry.shapes import touches
from kdpnode.geometry.sphere import Box

log = logging.getLogger(__name__)

_WORLD = Box(-180, -90, 180, 90)
_BLANK = {"", "-", "NA", "N/A", "#N/A", "NaN", "nan", "NULL", "null", "None"}
_STRING_OR_NAN = re.compile(r'("(?:[^"\\]++|\\.)*+")|NaN')
_JSON_SUFFIXES = (".json", ".geojson", ".geojsonl", ".geojsons", ".geojsonseq", ".ndjson")


class _Object(msgspec.Struct):
    """A Feature or a FeatureCollection."""

    type: Literal["Feature", "FeatureCollection"]
    features: list["_Object"] = []
    id: str | int | float | None = None
    geometry: Geometry | None = None
    properties: dict[str, Any] | None = None
    crs: Any = None


def read_places(path: Path | str) -> list[Feature]:
    """Return the file's places. Those that are nowhere are left out, with a warning."""
    path = Path(path)
    text = read_text(path)
    is_json = path.suffix.lower() in _JSON_SUFFIXES or re.match(r"\s*\{", text)
    places, nowhere = [], []
    parse = _parse_geojson if is_json else _parse_csv
    for number, place in enumerate(parse(text, path), 1):
        if place is None:
            nowhere.append(number)
            continue
        if place.id is None:
            place.id = f"place-{number}"
        places.append(place)
    if not places:
        raise BadInput(f"{path} has no feature with a geometry")
    if nowhere:
        total = len(nowhere) + len(places)
        message = "%s: left out %d of %d places for having no coordinates; the first is number %d"
        log.warning(message, path, len(nowhere), total, nowhere[0])
    return places


def _parse_csv(text: str, path: Path) -> Iterator[Feature | None]:
    table, located_by = _table_of_places(text, path)
    ids = table.columns.get("id")
    others = [item for item in table.columns.items() if item[0] not in ("id", *located_by)]
    if "opening_hours" not in table.columns:  # Searches read only this spelling.
        others = [("opening_hours" if n == "opening hours" else n, cells) for n, cells in others]
    located = zip(*(table.columns[name] for name in located_by), strict=True)
    for row, cells in enumerate(located):
        if not _BLANK.issuperset(cells) and (geometry := _row_geometry(table, row, cells)):
            properties = {name: column[row] for name, column in others}
            yield Feature(id=(ids and ids[row]) or None, geometry=geometry, properties=properties)
        else:
            yield None


def _table_of_places(text: str, path: Path) -> tuple[Table, list[str]]:
    """Return the table, and the names of the columns that say where each place is."""
    try:
        return parse_table(text, path, ["lat", "lon"]), ["lat", "lon"]
    except MissingColumns as no_coordinates:
        try:
            return parse_table(text, path, ["wkt"]), ["wkt"]
        except MissingColumns:
            raise no_coordinates from None


def _row_geometry(table: Table, row: int, cells: tuple[str, ...]) -> Geometry | None:
    if len(cells) == 2:
        point = table.point(row)
        return {"type": "Point", "coordinates": [point.lon, point.lat]}
    try:
        geometry = parse_wkt(cells[0])
        return geometry if touches(geometry, _WORLD) else None
    except BadInput as error:
        raise table.error(row, str(error)) from None


def _parse_geojson(text: str, path: Path) -> Iterator[Feature | None]:
    for number, item in enumerate(_geojson_items(text, path), 1):
        if item.type != "Feature":
            raise BadInput(f"{path}, feature {number}: a FeatureCollection may not hold another")
        try:
            # This checks all of a geometry, and an empty one touches nothing.
            if item.geometry and touches(item.geometry, _WORLD):
                properties = {
                    name: as_typed(value) if isinstance(value, str) else value
                    for name, value in (item.properties or {}).items()
                }
                yield Feature(id=item.id, geometry=item.geometry, properties=properties)
            else:
                yield None
        except BadInput as error:
            raise BadInput(f"{path}, feature {number}: {error}") from None


def _geojson_items(text: str, path: Path) -> list[_Object]:
    """Read one object, or a sequence of them (RFC 8142), as osmium and GDAL write."""
    if "NaN" in text:  # Not JSON, but how Python programs write a missing value.
        text = _STRING_OR_NAN.sub(lambda found: found[1] or "null", text)
    try:
        objects = msgspec.json.Decoder(_Object).decode_lines(text.replace("\x1e", ""))
    except msgspec.DecodeError as error:
        raise BadInput(f"{path} is not a GeoJSON Feature or FeatureCollection: {error}") from None
    except RecursionError:
        raise BadInput(f"{path} is nested too deeply to be GeoJSON") from None
    if any(top.crs and not re.search(r"CRS84|\b4326\b", str(top.crs)) for top in objects):
        raise BadInput(f"{path} names another coordinate system; export it as WGS 84")
    return [item for top in objects for item in ([top] if top.type == "Feature" else top.features)]
