"""Compare two replies place by place. Equal places may be packed into different bytes."""

from collections import Counter
from collections.abc import Callable
from typing import Any

import msgspec

from kdpnode.atlas.keeper.audit import Reply
from kdpnode.tiles.part import features


def difference(odd: Reply, agreed: Reply, read: Callable[[bytes], bytes]) -> tuple[int, int]:
    """Return how many places only `odd` has, and how many it lacks."""
    theirs, ours = _places(odd, read), _places(agreed, read)
    if {tile.square for tile in odd.tiles} != {tile.square for tile in agreed.tiles}:
        # Other cuts put a shape in another number of tiles.
        theirs, ours = (Counter({text for _, text in places}) for places in (theirs, ours))
    return (theirs - ours).total(), (ours - theirs).total()


def _places(reply: Reply, read: Callable[[bytes], bytes]) -> Counter[Any]:
    return Counter(
        (tile.square, msgspec.json.encode(feature, order="deterministic"))
        for tile in reply.tiles
        for part in tile.parts
        for feature in features(read(part.digest))
    )
