"""Which layers a device keeps, and round which points: the charter's, and its own."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from msgspec import Struct

from kdpnode.atlas.layers import CENTRE_OFFSET_M, INNER_M, Source, centre_for, name_of, source_of
from kdpnode.geometry.features import Selection
from kdpnode.geometry.sphere import Disc, Point
from kdpnode.identity.charter import Charter
from kdpnode.wire.tiles import LayerName


class OwnLayer(Struct, frozen=True):
    """What `kdp atlas add` stores. `near` stays on the device, and its head sees a centre."""

    provider: str
    selection: Selection
    within_m: float
    near: Point | None = None


class Area(NamedTuple):
    """One layer round one anchor."""

    source: Source
    within_m: float
    disc: Disc  # Holds all within that distance of any position behind the anchor.
    inner_m: float
    own: bool  # This device added it, not the charter.
    near: Point | None  # The place that it was added for. None is the device itself.


class Coverage(NamedTuple):
    centre: Point | None
    sources: list[Source]  # In the order in which a query tries them: the freshest first.
    areas: list[Area]  # With no anchor, only those round further places.


def coverage(
    charter: Charter,
    own: Sequence[OwnLayer],
    anchor: Point | None,
    anchor_at: Callable[[Point], Point],
    margin_m: float,
) -> Coverage:
    layers = [(name_of(layer), layer.within_m, False, None) for layer in charter.layers()]
    added = [(LayerName(o.provider, o.selection), o.within_m, True, o.near) for o in own]
    sources, areas = {}, []
    for name, within_m, is_own, near in [*layers, *added]:
        if source := source_of(charter, name):
            sources[source] = source.fresh_s
            if shown := anchor_at(near) if near else anchor:
                disc = source.disc_round(centre_for(shown), within_m, margin_m)
                # Only the device's own surroundings may pass the hourly budget.
                inner_m = -1.0 if near else margin_m + CENTRE_OFFSET_M + INNER_M
                areas.append(Area(source, within_m, disc, inner_m, is_own, near))
    return Coverage(anchor and centre_for(anchor), sorted(sources, key=sources.__getitem__), areas)
