"""Under `paper`: what one query learns of the place ring, and the nearest peers in that."""

from collections.abc import Container, Sequence

from kdpnode.geometry.sphere import Point, distance_m
from kdpnode.overlay.keys import key_before
from kdpnode.overlay.ring import Ring
from kdpnode.privacy.rules import anchors_of
from kdpnode.wire.rings import View


class Span:
    """A run of neighbouring clusters. Searches in it are quickest for points near `centre`."""

    def __init__(self, view: View, centre: Point) -> None:
        self._views = [view]
        self._centre = centre
        self.anchors: dict[bytes, Point] = {}
        self._outwards: list[tuple[float, bytes, Point]] = []
        self._add(view)

    @property
    def is_whole_ring(self) -> bool:
        views = self._views
        return views[0].alone or len({view.start for view in views}) < len(views)

    @property
    def edges(self) -> tuple[bytes, bytes]:
        """The keys just outside it."""
        return key_before(self._views[0].start), self._views[-1].end

    def widen(self, below: View, above: View) -> None:
        self._views = [below, *self._views, above]
        self._add(below)
        self._add(above)

    def _add(self, view: View) -> None:
        anchors = anchors_of(view.members)
        self.anchors |= anchors
        self._outwards += [(distance_m(self._centre, at), peer, at) for peer, at in anchors.items()]
        self._outwards.sort()

    def nearest(
        self, point: Point, reach_m: float, used: Container[bytes]
    ) -> tuple[bytes, Point] | None:
        best, best_m, offset_m = None, reach_m, distance_m(self._centre, point)
        for from_centre_m, peer, anchor in self._outwards:
            if from_centre_m - offset_m > best_m:  # By the triangle inequality, so are the rest.
                break
            if peer not in used and (gap_m := distance_m(point, anchor)) < best_m:
                best, best_m = (peer, anchor), gap_m
        return best


class Survey:
    """It lasts for one query, and looks no cluster up twice."""

    def __init__(self, ring: Ring) -> None:
        self._ring = ring
        self._views: dict[bytes, View] = {}

    async def widen(self, spans: Sequence[Span], keys: Sequence[bytes] = ()) -> list[View]:
        """Give each span the next cluster on either side. Return the owners of `keys` too."""
        edges = {span: span.edges for span in spans if not span.is_whole_ring}
        owners = await self._owners([*keys, *(key for pair in edges.values() for key in pair)])
        for span, (below, above) in edges.items():
            span.widen(owners[below], owners[above])
        return [owners[key] for key in keys]

    async def _owners(self, keys: Sequence[bytes]) -> dict[bytes, View]:
        owners = {key: view for view in self._views.values() for key in keys if view.owns(key)}
        found = await self._ring.owners([key for key in keys if key not in owners])
        self._views |= {view.start: view for view in found.values()}
        return owners | found
