"""Build a query from Python's own kinds of value, with the command line's defaults."""

from collections.abc import Iterable, Mapping
from datetime import datetime
from typing import Any, TypeAlias, TypedDict, Unpack

from kdpnode.errors import BadInput
from kdpnode.geometry.sphere import Point
from kdpnode.schema import DEFAULT_WITHIN_M, Near, Query
from kdpnode.schema.conditions import split_terms

# Properties and their plain values, a word or a condition as `kdp query` takes it, or a query.
Terms: TypeAlias = Mapping[str, str] | str | Query | None
LatLon: TypeAlias = Point | Near | Mapping[str, float] | tuple[float, float]


class QueryOptions(TypedDict, total=False):
    where: str | Iterable[str] | None
    text: str | None
    open_now: bool
    open_at: datetime | str | None
    near: LatLon | None
    along: Any  # GeoJSON, or whatever has a `__geo_interface__`.
    within_m: float | None
    nearest: int | None
    max_age_s: float | None
    provider: str | None
    describe: bool
    explain: bool


def make_query(first: Terms, *terms: str, **options: Unpack[QueryOptions]) -> Query:
    if isinstance(first, Query):
        if terms or options:
            raise BadInput("a Query is complete, and takes no further terms or options")
        return first
    if isinstance(first, str):
        terms = (first, *terms)
    fields: dict[str, Any] = {name: value for name, value in options.items() if value is not None}
    if terms or "where" in fields:
        where, text = split_terms(terms)
        more = fields.get("where", ())
        fields["where"] = where + ([more] if isinstance(more, str) else list(more))
        fields["text"] = " ".join(filter(None, (text, fields.get("text")))) or None
    if fields.pop("open_now", False) and fields.setdefault("open_at", "now") != "now":
        raise BadInput("ask for places that are open now or at a time, not both")
    if isinstance(when := fields.get("open_at"), datetime):
        fields["open_at"] = when.isoformat()
    if "near" in fields:
        point = as_point(fields["near"])
        fields["near"] = Near(point.lat, point.lon)
    if "along" in fields:
        fields["along"] = getattr(fields["along"], "__geo_interface__", fields["along"])
    if "nearest" not in fields:
        fields.setdefault("within_m", DEFAULT_WITHIN_M)
    return Query(filter={} if first is None or isinstance(first, str) else dict(first), **fields)


def as_point(given: LatLon) -> Point:
    try:
        if isinstance(given, Point | Near):
            lat, lon = given.lat, given.lon
        else:
            lat, lon = (given["lat"], given["lon"]) if isinstance(given, Mapping) else given
        return Point(float(lat), float(lon))
    except BadInput:
        raise
    except (KeyError, TypeError, ValueError):
        raise BadInput("near must be a pair, (latitude, longitude)") from None
