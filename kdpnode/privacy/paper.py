"""NAGDP as Yuan et al. describe it, for experiments: k noise points round the asker itself.

It is not private. Peers see the position, and the stand-ins circle it.
"""

from contextlib import suppress
from functools import partial
from math import sqrt
from typing import TypeVar

import trio

from kdpnode.atlas.layers import Source, source_of
from kdpnode.atlas.reading import Reading, Search
from kdpnode.errors import (
    BadInput,
    KdpError,
    NoPosition,
    NotCovered,
    Repairing,
    TooFewPeers,
    TooManyQueries,
)
from kdpnode.geometry.grid import Square
from kdpnode.geometry.noise import noised
from kdpnode.geometry.sphere import Point
from kdpnode.identity.certificates import Credential
from kdpnode.privacy.anchor import margin_m
from kdpnode.privacy.gate import QUERIES_IN_FLIGHT, QUERIES_PER_S, QUERY_BURST, Gate
from kdpnode.privacy.mechanism import MechanismContext
from kdpnode.privacy.paper_tiles import ReceivedTiles
from kdpnode.privacy.search import Group, HeadSearch, probe_for, squares_for
from kdpnode.privacy.spans import Span, Survey
from kdpnode.privacy.utpp import cell_side_m, place_key
from kdpnode.schema import MAX_WITHIN_M, Query, ShownProbe
from kdpnode.search.scope import can_answer
from kdpnode.search.tile_set import Uncovered
from kdpnode.tasks import RateLimit, backoff
from kdpnode.transport.channel import CallFailed, Declined
from kdpnode.wire.limits import RADIUS_SCALE_M
from kdpnode.wire.queries import Fetch, NoisePoint, Outcome
from kdpnode.wire.rings import View
from kdpnode.wire.tiles import LayerName

T = TypeVar("T")

WIDENING_M = (2000, 10_000)  # The radii that `nearest` tries before the whole one.
CENSUS_S = 1.0  # How long a status report may spend counting peers.


class Paper:
    """Subclasses may form another group, and leave the rest of the pipeline as it is."""

    def __init__(self, context: MechanismContext) -> None:
        self.context = context
        self.ring = context.place_ring
        self.position: Point | None = None
        self.search = HeadSearch(context.fetcher, context.timing)
        self._received = ReceivedTiles(context.offload)
        self._last_edges: tuple[bytes, list[bytes]] = b"", []
        self._gate = Gate()
        self._rate = RateLimit(QUERIES_PER_S, QUERY_BURST)
        self._in_flight = trio.Semaphore(QUERIES_IN_FLIGHT)
        context.peers.handle(Fetch, self._on_fetch)

    async def run(self) -> None:
        await self.search.run()

    def show(self, position: Point | None) -> Point | None:
        self.position = position
        return position

    def hidden_among(self) -> None:
        return None

    async def obstacle(self) -> KdpError | None:
        with trio.move_on_after(CENSUS_S):
            try:
                survey, span = Survey(self.ring), Span(self._cluster(), self._position())
                while not self._enough(span):
                    await survey.widen([span])
            except KdpError as error:
                return error
            return None
        return Repairing("the place ring is being repaired")

    async def ask(self, query: Query, search: Search[T]) -> Reading[T]:
        if query.near or query.along:
            raise BadInput("the paper mechanism searches only round the device's own position")
        if not self._rate.allows(trio.current_time()):
            raise TooManyQueries(f"a node answers at most {QUERIES_PER_S:.0f} queries a second")
        reason, deadline_s = "no reply came", self.context.timing.query_s
        with trio.move_on_after(deadline_s):
            async with self._in_flight:
                for delay_s in backoff(0.02, 0.2):
                    try:
                        return await self._ask_once(query, search)
                    except (Repairing, CallFailed) as error:
                        reason = str(error)
                    with trio.move_on_after(delay_s):
                        await self.ring.state.changed.wait()
        raise Repairing(f"no answer within {deadline_s:.0f} s: {reason}")

    async def _ask_once(self, query: Query, search: Search[T]) -> Reading[T]:
        """Form a group, and have the place head fetch under it. `nearest` widens step by step."""
        charter = self.context.charter()
        name = LayerName(charter.provider(query.provider).name, tuple(sorted(query.filter.items())))
        source = self._source(name)
        if not can_answer(source.spec.kind, name.selection, query):
            raise BadInput(f"provider {name.provider} needs a KEY=VALUE pair for such a query")
        self._cluster()
        group = await self.group(position := self._position())
        within_m = source.distance_m(query.within_m or MAX_WITHIN_M)
        widest_m = next(step for step in RADIUS_SCALE_M if step >= within_m)
        steps = [step for step in WIDENING_M if query.nearest and step < widest_m]
        for radius_m in [*steps, widest_m]:
            request = Fetch(name, radius_m, group)
            outcome = await self.context.peers.call(self._cluster().head, request, Outcome)
            with suppress(Uncovered):
                result = await search(await self._received.tile_set(outcome))
                manifests = {manifest.square: manifest for manifest in outcome.manifests}
                return Reading(result, source, manifests, partial(self._explain, request))
        if self.position != position:
            raise Repairing("the device moved during the query")
        raise NotCovered("the reply does not cover this device's position; ask again")

    def _explain(self, request: Fetch, _: object) -> tuple[list[ShownProbe], list[Square]]:
        group, radius_m = request.group, request.radius_m
        discs = sorted((probe_for(noise, radius_m), bool(noise.stand_in)) for noise in group)
        probes = [
            ShownProbe(d.centre.lat, d.centre.lon, d.radius_m, "peer" if stands_in else "noise")
            for d, stands_in in discs
        ]
        return probes, squares_for(group, radius_m, self.context.charter().reach_m)

    def _source(self, name: LayerName) -> Source:
        source = source_of(self.context.charter(), name)
        if source is None:
            raise Declined("the charter has no such provider")
        return source

    def _position(self) -> Point:
        if self.position is None:
            raise NoPosition("the position went stale during the query")
        return self.position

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
        survey = Survey(self.ring)
        spans: dict[bytes, Span] = {}  # The clusters searched round each owner.
        # Rounds look up one after another. From the same cluster they mostly need the keys that
        # they needed last time, so those are looked up anew at the start, all at once.
        start, edges = self._cluster().start, []
        if self._last_edges[0] == start:
            await survey.widen([], self._last_edges[1])
        while missing := charter.k - len(group):
            points = [
                noised(position, radius_m, random.random(), random.random()) for _ in range(missing)
            ]
            edges += [key for s in spans.values() if not s.is_whole_ring for key in s.edges]
            owners = await survey.widen(list(spans.values()), list(map(place_key, points)))
            for point, owner in zip(points, owners, strict=True):
                if owner.start not in spans:
                    spans[owner.start] = Span(owner, position)
                if found := spans[owner.start].nearest(point, reach_m, used):
                    used.add(found[0])
                    group.append(NoisePoint(point, margin, found[1]))
            for span in spans.values():
                self._enough(span)
            reach_m *= 2
        self._last_edges = start, edges
        return tuple(group)

    def _noise_radius_m(self) -> float:
        """Equation 11: the noise shrinks by the diagonal of the asker's cell."""
        radius_m, listed = self.context.charter().privacy_radius_m, self.ring.state.listed
        side_m = cell_side_m(listed.seat[0]) if listed and listed.seat else radius_m
        return max(radius_m - sqrt(2) * side_m, radius_m / 2)

    def _enough(self, span: Span) -> bool:
        """Whether the span holds k other peers. Raise if it is the whole ring and does not."""
        count, k = len(span.anchors.keys() - {self.context.peers.me.id}), self.context.charter().k
        if count < k and span.is_whole_ring:
            raise TooFewPeers(f"only {count} other peers have a position, and a query needs {k}")
        return count >= k

    async def _on_fetch(self, sender: Credential, request: Fetch) -> Outcome:
        with self._gate.admit(sender.id):
            source, reach_m = self._source(request.layer), self.context.charter().reach_m
            return await self.search.outcome(source, request.group, request.radius_m, reach_m)
