"""Turn bodies and URL parameters into typed requests, or say what is wrong with them."""

import re
from typing import Any

from kdpnode.api.parameters import from_json, from_text, pairs_of, set_once, shown
from kdpnode.errors import BadInput
from kdpnode.geometry.text import parse_point
from kdpnode.positions.source import credible
from kdpnode.schema import Position, Query

_OPTIONS = frozenset(Query.__struct_fields__) - {"filter"}
_SWITCHES = ("describe", "explain")
_PREFIXED = re.compile(r"filter\.(.*)|filter\[(.*)\]", re.DOTALL)
# What other APIs call their options, and ours misspelt. Compared without punctuation or case.
_LIKE_AN_OPTION = re.compile(
    r"(within|radius|distance)(m|km)?|nearest|provider|explain|describe|filters?|format|f|"
    r"limit|offset|skip|start(index)?|cursor|page(size|number|token)?|perpage|count|top|"
    r"max(results|features|ages?)?|(sort|order)(by)?|fields|properties|show|callback|crs|lang|"
    r"q|query|search|text|where|open(at|now)|watch|along|"
    r"(access)?token|(api)?key|position|location|near(lat|lon)?|x|y|"
)
_COORDINATE_NAME = re.compile(r"lat|latitude|lon|lng|long|longitude|latlon|latlng|bbox", re.I)
_COORDINATE_PAIR = re.compile(r"\d\.\d+\s*,\s*[-+]?\d{1,3}\.\d")


def position_from_body(body: bytes) -> Position:
    position = from_json(body, Position, "position")
    if not credible(position.lat, position.lon):
        raise BadInput("0,0 and the poles are what a receiver reports when it has no fix")
    return position


def query_from_body(body: bytes) -> Query:
    return _without_coordinates(from_json(body, Query, "query"))


def query_from_parameters(encoded: bytes) -> Query:
    options: dict[str, Any] = {}
    pairs: dict[str, str] = {}
    where: list[str] = []
    for name, value in pairs_of(encoded):
        if name == "where":
            where.append(value)
        elif name in _OPTIONS:
            set_once(options, name, _option(name, value))
        elif name == "filter" or _PREFIXED.fullmatch(name):
            for pair in _filter_pairs(name, value):
                set_once(pairs, *pair)
        elif re.search(r"[!~<>=]", name):  # name~stock, wheelchair!=no
            where.append(f"{name}={value}" if value else name)
        else:
            _check_property(name, value)
            if "|" in value or "*" in value:
                where.append(f"{name}={value}")
            else:
                set_once(pairs, name, value)
    query = from_text({**options, "filter": pairs, "where": where}, Query, "query")
    return _without_coordinates(query)


def _option(name: str, value: str) -> object:
    if name == "near":
        point = parse_point(value)
        return {"lat": point.lat, "lon": point.lon}
    if name == "along":
        return from_json(value.encode(), dict[str, Any], "line in along")
    return "true" if name in _SWITCHES and not value else value


def _check_property(name: str, value: str) -> None:
    """Taken for a property, an option that we lack would match nothing and say nothing."""
    if not value or _LIKE_AN_OPTION.fullmatch(re.sub(r"[\W_]", "", name).lower()):
        raise BadInput(
            f"{shown(name)} is not an option ({', '.join(sorted(_OPTIONS))}); "
            "if it is a property of the places, write filter.NAME=VALUE"
        )


def _filter_pairs(name: str, value: str) -> list[tuple[str, str]]:
    if prefixed := _PREFIXED.fullmatch(name):
        return [(prefixed[1] or prefixed[2] or "", value)]
    if value.lstrip().startswith("{"):
        return list(from_json(value.encode(), dict[str, str], "filter").items())
    # Names such as addr:city have colons, and values may have either sign.
    separator = "=" if "=" in value else ":"
    if value.count(separator) != 1:
        raise BadInput("filter= takes one NAME=VALUE or a JSON object; or write filter.NAME=VALUE")
    name, _, value = value.partition(separator)
    return [(name, value)]


def _without_coordinates(query: Query) -> Query:
    """Whoever writes `lat=…` means a point to search round, and would find nothing."""
    conditions = [*query.filter.items(), *(term.partition("=")[::2] for term in query.where)]
    for name, value in [*conditions, ("", query.text or "")]:
        if _COORDINATE_NAME.fullmatch(name.strip()) or _COORDINATE_PAIR.search(f"{name}={value}"):
            raise BadInput(
                "a filter takes no coordinates; search round a point with `near`, "
                "or set the position with `kdp position` or PUT /v1/position"
            )
    return query
