"""Read the places in an OpenStreetMap extract, with the ids and shapes that Overpass would give."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cache, reduce
from pathlib import Path
from typing import Any, TypeAlias

import msgspec

from kdpnode.errors import BadInput, KdpError
from kdpnode.geometry.features import Feature
from kdpnode.providers.osm import Element, to_feature
from kdpnode.search.scope import OSM_KEYS, OSM_TAGS

log = logging.getLogger(__name__)

ATTRIBUTION = "© OpenStreetMap contributors"

_FORMATS = ("pbf", "osm", "osm.gz", "osm.bz2")
_MEMBER_TYPES = {"n": "node", "w": "way", "r": "relation"}

Spot: TypeAlias = dict[str, float] | None


def is_osm(path: Path) -> bool:
    return _format(path) is not None


def _format(path: Path) -> str | None:
    return next((each for each in _FORMATS if path.name.lower().endswith(f".{each}")), None)


def read_osm(path: Path, more_keys: Sequence[str] = ()) -> list[Feature]:
    """Return the nodes, ways and relations that people search for, each with all its tags."""
    try:
        elements = list(_elements(path, [*OSM_KEYS, *more_keys]))
    except ModuleNotFoundError:
        raise KdpError(
            "reading OpenStreetMap files needs osmium. In kdpnode's checkout, run: "
            "pip install '.[osm]'"
        ) from None
    except (RuntimeError, ValueError) as error:  # All that libosmium raises.
        raise BadInput(f"cannot read {path} as OpenStreetMap data: {error}") from None
    # An extract lacks what lies beyond its edge, which can be all of a way or a relation.
    located = list(filter(_located, elements))
    if missing := len(elements) - len(located):
        log.warning("%s: left out %d places whose nodes are not in the file", path, missing)
    features = (to_feature(msgspec.convert(each, Element)) for each in located)
    if places := [feature for feature in features if feature]:
        return places
    raise BadInput(f"{path} has no shop, amenity or the like; add other keys with --key")


def _elements(path: Path, keys: list[str]) -> Iterator[dict[str, Any]]:
    """Yield elements in the shape of Overpass's `out geom`.

    Each type has its own pass, since Overpass's exports put a way before its nodes.
    """
    import osmium
    from osmium.osm import NODE, RELATION, WAY

    locations = osmium.index.create_map("flex_mem")
    locator = osmium.NodeLocationsForWays(locations)  # It stores nodes, and fills in ways.
    locator.ignore_errors()

    def read(entity: Any, *handlers: Any) -> Iterator[Any]:
        processor = osmium.FileProcessor(osmium.io.File(path, _format(path) or ""), entity)
        return iter(reduce(osmium.FileProcessor.with_filter, handlers, processor))

    def tagged(entity: Any) -> Iterator[tuple[Any, dict[str, Any]]]:
        candidates = osmium.filter.KeyFilter(*keys, *(key for key, _ in OSM_TAGS))
        for item in read(entity, locator, candidates):
            tags = dict(item.tags)
            if tags.keys() & keys or tags.items() & OSM_TAGS:
                yield item, {"type": _MEMBER_TYPES[item.type_str()], "id": item.id, "tags": tags}

    # An editor gives negative ids to what is not yet uploaded, and osmium's indexes take none.
    @cache
    def new_nodes() -> dict[int, Spot]:
        return {node.id: _spot(node.location) for node in read(NODE) if node.id < 0}

    def node_spot(ref: int) -> Spot:
        with suppress(KeyError):
            return new_nodes()[ref] if ref < 0 else _spot(locations.get(ref))
        return None

    def way_shape(way: Any) -> dict[str, Any]:
        return {"geometry": [_spot(node.location) or node_spot(node.ref) for node in way.nodes]}

    for node, element in tagged(NODE):
        yield element | (_spot(node.location) or {})
    for way, element in tagged(WAY):
        yield element | way_shape(way)

    relations = [
        (element, [(m.type, m.ref, m.role) for m in relation.members])
        for relation, element in tagged(RELATION)
    ]
    refs = {ref for _, members in relations for kind, ref, _ in members if kind == "w"}
    only = [osmium.filter.IdFilter(refs)] if min(refs, default=0) >= 0 else []
    ways = {way.id: way_shape(way) for way in read(WAY, *only, locator) if way.id in refs}

    def member(kind: str, ref: int, role: str) -> dict[str, Any]:
        shape = node_spot(ref) if kind == "n" else ways.get(ref) if kind == "w" else None
        return {"type": _MEMBER_TYPES[kind], "role": role, **(shape or {})}

    for element, members in relations:
        yield element | {"members": [member(*each) for each in members]}


def _spot(location: Any) -> Spot:
    return {"lat": location.lat, "lon": location.lon} if location.valid() else None


def _located(element: dict[str, Any]) -> bool:
    parts = [element, *element.get("members", ())]
    return any("lat" in part or any(part.get("geometry", ())) for part in parts)
