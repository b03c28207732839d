"""Write an answer's places for other programs: CSV for spreadsheets, GPX for navigation apps."""

import csv
import io
from collections.abc import Sequence
from typing import Any
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from kdpnode.cli.answers import address_of, as_text, kind_of, name_of, value_of
from kdpnode.cli.output import plain
from kdpnode.geometry.features import Feature
from kdpnode.geometry.shapes import bounding_disc
from kdpnode.geometry.sphere import Point
from kdpnode.schema import Answer

_GPX = "http://www.topografix.com/GPX/1/1"
_FORMULA_SIGNS = tuple("=+-@＝＋－＠")


def to_csv(answer: Answer, show: Sequence[str]) -> bytes:
    """Give every property a column, unless `show` picks some."""
    keys = show or ["id", *(key for place in answer.features for key in place.properties)]
    keys = [key for key in dict.fromkeys(["distance_m", *keys]) if key not in ("lat", "lon")]
    text = io.StringIO()
    # All text is quoted, or a spreadsheet that splits at semicolons would find cells inside it.
    rows = csv.writer(text, quoting=csv.QUOTE_NONNUMERIC, lineterminator="\n")
    rows.writerow(map(_cell, ["lat", "lon", *keys]))
    for place in answer.features:
        point = _point_for(place)
        rows.writerow([point.lat, point.lon, *(_cell(value_of(place, key)) for key in keys)])
    return text.getvalue().encode()


def to_gpx(answer: Answer, show: Sequence[str]) -> bytes:
    gpx = Element("gpx", version="1.1", creator="kdpnode", xmlns=_GPX)
    if answer.receipt.attribution:
        SubElement(SubElement(gpx, "metadata"), "desc").text = _xml(answer.receipt.attribution)
    for place in answer.features:
        point = _point_for(place)
        waypoint = SubElement(gpx, "wpt", lat=f"{point.lat:.7f}", lon=f"{point.lon:.7f}")
        shown = [f"{key}={text}" for key in show if (text := as_text(value_of(place, key)))]
        fields = {
            "name": name_of(place) or kind_of(place),
            "desc": ", ".join(filter(None, [address_of(place), *shown])),
            "type": kind_of(place),
        }
        for tag, text in fields.items():
            if text:
                SubElement(waypoint, tag).text = _xml(text)
    indent(gpx)
    document: bytes = tostring(gpx, "utf-8", xml_declaration=True)
    return document + b"\n"


def _point_for(place: Feature) -> Point:
    """Return the place's own point, or the middle of its shape."""
    if place.geometry["type"] == "Point":
        lon, lat, *_ = place.geometry["coordinates"]
        return Point(lat, lon)
    return bounding_disc(place.geometry).centre


def _cell(value: Any) -> Any:
    if type(value) in (int, float):
        return value
    text = plain(as_text(value))
    return f"'{text}" if text.lstrip().startswith(_FORMULA_SIGNS) else text


def _xml(text: str) -> str:
    return plain(text).replace("\ufffe", "").replace("\uffff", "")  # XML forbids these two too.
