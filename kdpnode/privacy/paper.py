"""NAGDP as Yuan et al. describe it, for experiments: k noise points round the asker itself.

It is not private. Peers see the position, and the stand-ins circle it.
"""

from collections.abc import Container, Iterable
from math import sqrt

import trio

from kdpnode.errors import KdpError, NoPosition, Repairing, TooFewPeers
from kdpnode.geometry.noise import noised
from kdpnode.geometry.sphere import METRES_PER_DEGREE, Point, distance_m
from kdpnode.identity.certificates import Credential
from kdpnode.overlay.keys import key_before
from kdpnode.privacy.anchor import margin_m
from kdpnode.privacy.gate import Gate
from kdpnode.privacy.mechanism import MechanismContext
from kdpnode.privacy.rules import anchors_of
from kdpnode.privacy.search import Group
from kdpnode.privacy.utpp import cell_side_m, place_key
from kdpnode.wire.queries import Fetch, NoisePoint, Outcome, Question
from kdpnode.wire.rings import View

CENSUS_S = 1.0  # How long a status report may spend counting peers.


class Paper:
    """Subclasses may form another group, and leave the rest of the pipeline as it is."""

    def __init__(self, context: MechanismContext) -> None:
        self.context = context
        self.ring = context.place
        self.position: Point | None = None
        self._gate = Gate()
        context.peers.handle(Fetch, self._on_fetch)

    async def run(self) -> None:
        """The place ring does all the upkeep."""

    def show(self, position: Point | None) -> Point | None:
        self.position = position
        return position

    def hidden_among(self) -> None:
        return None

    async def obstacle(self) -> KdpError | None:
        with trio.move_on_after(CENSUS_S):
            try:
                span = [self._cluster()]
                while not self._enough(span):
                    await self.widen([span])
            except KdpError as error:
                return error
            return None
        return Repairing("the place ring is being repaired")

    async def ask(self, question: Question) -> Outcome:
        self._cluster()
        if self.position is None:
            raise NoPosition("the position went stale during the query")
        request = Fetch(question, await self.group(self.position))
        return await self.context.peers.call(self._cluster().head, request, Outcome)

    def _cluster(self) -> View:
        state = self.ring.state
        if state.view is None or not state.current:
            raise Repairing("this node is joining the place ring")
        return state.view

    async def group(self, position: Point) -> Group:
        """Steps 2 to 5 of NAGDP: draw until k distinct peers stand in for the noise points."""
        charter, random = self.context.charter(), self.context.random
        radius_m, margin = self._noise_radius_m(), margin_m(charter.privacy_radius_m)
        group: list[NoisePoint] = []
        used, reach_m = {self.context.peers.me.id}, charter.reach_m
        spans: dict[bytes, list[View]] = {}  # The clusters searched round each owner.
        while missing := charter.k - len(group):
            await self.widen([span for span in spans.values() if not _is_whole_ring(span)])
            points = [
                noised(position, radius_m, random.random(), random.random()) for _ in range(missing)
            ]
            keys = [place_key(point) for point in points]
            owners = await self.ring.owners(keys)
            for point, key in zip(points, keys, strict=True):
                span = spans.setdefault(owners[key].start, [owners[key]])
                self._enough(span)
                peers = (peer for view in span for peer in anchors_of(view.members).items())
                if found := nearest_peer(point, peers, reach_m, used):
                    used.add(found[0])
                    group.append(NoisePoint(point, margin, found[1]))
            reach_m *= 2
        return tuple(group)

    def _noise_radius_m(self) -> float:
        """Equation 11: the noise shrinks by the diagonal of the asker's cell."""
        radius_m, listed = self.context.charter().privacy_radius_m, self.ring.state.listed
        side_m = cell_side_m(listed.seat[0]) if listed and listed.seat else radius_m
        return max(radius_m - sqrt(2) * side_m, radius_m / 2)

    async def widen(self, spans: list[list[View]]) -> None:
        """Add to each run of neighbouring clusters the next one on either side."""
        edges = [(key_before(span[0].start), span[-1].end) for span in spans]
        owners = await self.ring.owners([key for pair in edges for key in pair])
        for span, (below, above) in zip(spans, edges, strict=True):
            span[:] = [owners[below], *span, owners[above]]

    def _enough(self, span: list[View]) -> bool:
        """Whether the span holds k other peers. Raise if it is the whole ring and does not."""
        me, k = self.context.peers.me.id, self.context.charter().k
        count = len({m.id for view in span for m in view.members if m.placed and m.id != me})
        if count < k and _is_whole_ring(span):
            raise TooFewPeers(f"only {count} other peers have a position, and a query needs {k}")
        return count >= k

    async def _on_fetch(self, sender: Credential, request: Fetch) -> Outcome:
        with self._gate.admit(sender.id):
            return await self.context.search.outcome(request.question, request.group, None)


def _is_whole_ring(span: list[View]) -> bool:
    """Whether the run has met itself."""
    return span[0].alone or len({view.start for view in span}) < len(span)


def nearest_peer(
    point: Point, peers: Iterable[tuple[bytes, Point]], reach_m: float, used: Container[object]
) -> tuple[bytes, Point] | None:
    best, best_m = None, reach_m
    for peer, anchor in peers:
        # Latitude alone rules most out, for a tenth of the cost.
        near = abs(anchor.lat - point.lat) * METRES_PER_DEGREE < best_m
        if near and peer not in used and (gap_m := distance_m(point, anchor)) < best_m:
            best, best_m = (peer, anchor), gap_m
    return best
