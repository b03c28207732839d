"""What peers must agree on about a layer: its key, its squares and its regions' keys."""

from functools import lru_cache
from hashlib import sha256
from typing import NamedTuple

from kdpnode.errors import BadInput, UnknownProvider
from kdpnode.geometry.grid import Square
from kdpnode.geometry.sphere import Disc, Point
from kdpnode.identity.charter import Charter, ProviderSpec
from kdpnode.identity.layers import Layer, check_selection, default_layer
from kdpnode.wire.codec import pack
from kdpnode.wire.limits import KEY_BYTES
from kdpnode.wire.tiles import LayerName, Manifest

# The level of the squares that a provider is first asked for: 78, 20 and 5 km high. A larger
# square tells it less, and fetches more that nobody needs.
_ASKED_LEVELS = {"ogc": 9, "overpass": 11, "point": 13}
FARTHEST_GRID_POINT_M = 4000.0  # From any position, in a point service's grid.
INNER_M = 2000.0  # With the margin, the part of an atlas that comes before all else.
_CENTRE_LEVEL = 14
CENTRE_OFFSET_M = 2750.0  # No point of a square of that level is farther from its middle.


class Source(NamedTuple):
    """A layer's name, as one charter resolves it."""

    name: LayerName
    spec: ProviderSpec
    key: bytes
    fresh_s: float
    in_charter: bool

    @property
    def asked_level(self) -> int:
        return _ASKED_LEVELS[self.spec.kind]

    def expiry(self, tile: Manifest, share: float = 1.0) -> float:
        """Return when that share of a tile's freshness is over, which a charter can shorten."""
        point = self.spec.kind == "point"  # Such a service may ask for longer.
        return tile.fetched_at + share * (
            tile.fresh_s if point else min(tile.fresh_s, self.fresh_s)
        )

    def disc_round(self, centre: Point, within_m: float, margin_m: float) -> Disc:
        """Return the ground of one area, on which a device and its head must agree."""
        return Disc(centre, self.distance_m(within_m) + (margin_m + CENTRE_OFFSET_M))

    def distance_m(self, within_m: float) -> float:
        """Return how far from a position a layer that is to answer within `within_m` must reach."""
        return max(within_m, FARTHEST_GRID_POINT_M if self.spec.kind == "point" else 0.0)


@lru_cache(maxsize=256)
def source_of(charter: Charter, name: LayerName) -> Source | None:
    """Return None if the charter lacks the provider. A peer may have another version of it."""
    try:
        spec = charter.provider(name.provider)
        check_selection(name.selection)
    except (UnknownProvider, BadInput):
        return None
    listed = (layer for layer in charter.layers() if name_of(layer) == name)
    layer = next(listed, None)
    # With the URL in it, tiles do not outlive a change of the service behind a name.
    key = sha256(pack((spec.name, spec.kind, spec.url, name.selection))).digest()[:KEY_BYTES]
    return Source(name, spec, key, (layer or default_layer(spec)).fresh_s, layer is not None)


def centre_for(anchor: Point) -> Point:
    """Return the centre of the atlas. Keepers see which tiles are taken, and in what order.

    From that they could work out its centre, so that is not the anchor itself.
    """
    return Square.at(anchor, _CENTRE_LEVEL).centre


def name_of(layer: Layer) -> LayerName:
    return LayerName(layer.provider, layer.selection)


def region_key(charter: Charter, provider: str, region: Square) -> bytes:
    """Return a key on the cohort ring, so that where a keeper is says nothing of its region."""
    return sha256(pack((charter.network, provider, region))).digest()[:KEY_BYTES]
