"""Read the places in an OpenStreetMap extract, with the ids and shapes that Overpass would give."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import msgspec

from kdpnode.errors import BadInput, KdpError
from kdpnode.geometry.features import Feature
from kdpnode.providers.osm import Element, to_feature
from kdpnode.search.scope import OSM_KEYS, OSM_TAGS

ATTRIBUTION = "© OpenStreetMap contributors"

_SUFFIXES = (".pbf", ".osm", ".osm.gz", ".osm.bz2")
_MEMBER_TYPES = {"n": "node", "w": "way", "r": "relation"}


def is_osm(path: Path) -> bool:
    return path.name.lower().endswith(_SUFFIXES)


def read_osm(path: Path, more_keys: Sequence[str] = ()) -> list[Feature]:
    """Return the nodes, ways and relations that people search for, each with all its tags."""
    try:
        elements = list(_elements(path, [*OSM_KEYS, *more_keys]))
    except ModuleNotFoundError:
        raise KdpError(
            "reading OpenStreetMap files needs osmium. Install it with: pip install 'kdpnode[osm]'"
        ) from None
    except (RuntimeError, ValueError) as error:  # All that libosmium raises.
        raise BadInput(f"cannot read {path} as OpenStreetMap data: {error}") from None
    # An extract lacks what lies beyond its edge, which can be all of a way or a relation.
    features = (to_feature(msgspec.convert(each, Element)) for each in elements if _located(each))
    if places := [feature for feature in features if feature]:
        return places
    raise BadInput(f"{path} has no shop, amenity or the like; add other keys with --key")


def _elements(path: Path, keys: list[str]) -> Iterator[dict[str, Any]]:
    """Yield elements in the shape of Overpass's `out geom`."""
    import osmium

    def tagged(processor: osmium.FileProcessor) -> Iterator[tuple[Any, dict[str, Any]]]:
        item: Any
        candidates = osmium.filter.KeyFilter(*keys, *(key for key, _ in OSM_TAGS))
        for item in processor.with_filter(candidates):
            tags = dict(item.tags)
            if tags.keys() & keys or tags.items() & OSM_TAGS:
                yield item, {"type": _MEMBER_TYPES[item.type_str()], "id": item.id, "tags": tags}

    whole = osmium.FileProcessor(path).with_locations()
    relations = []
    for item, element in tagged(whole):
        if item.is_relation():
            relations.append((element, [(m.type, m.ref, m.role) for m in item.members]))
        else:
            yield element | (_path(item) if item.is_way() else _spot(item.location) or {})

    # Relations come last in a file, so their members take a second pass.
    ids = {kind: {ref for _, ms in relations for t, ref, _ in ms if t == kind} for kind in "nw"}
    members = osmium.FileProcessor(path, osmium.osm.NODE | osmium.osm.WAY).with_locations()
    for kind, entity in ("n", osmium.osm.NODE), ("w", osmium.osm.WAY):
        # An editor gives negative ids to what is not yet uploaded, and the filter takes none.
        chosen = osmium.filter.IdFilter([ref for ref in ids[kind] if ref > 0])
        chosen.enable_for(entity)
        members.with_filter(chosen)
    shapes: dict[tuple[str, int], dict[str, Any]] = {}
    member: Any
    for member in members if relations else ():
        shape = _path(member) if member.is_way() else _spot(member.location)
        shapes[member.type_str(), member.id] = shape or {}
    for element, listed in relations:
        element["members"] = [
            {"type": _MEMBER_TYPES[kind], "role": role, **shapes.get((kind, ref), {})}
            for kind, ref, role in listed
        ]
        yield element


def _spot(location: Any) -> dict[str, Any] | None:
    return {"lat": location.lat, "lon": location.lon} if location.valid() else None


def _path(way: Any) -> dict[str, Any]:
    return {"geometry": [_spot(node.location) for node in way.nodes]}


def _located(element: dict[str, Any]) -> bool:
    parts = [element, *element.get("members", ())]
    return any("lat" in part or any(part.get("geometry", ())) for part in parts)
