"""Follow a swarm's rings from its nodes' statuses, at a cost that leaves the nodes their cores.

There is no task here: nodes are asked only when a page asks.
"""

from math import inf

import trio
from msgspec import Struct

from kdpnode.client import AsyncClient
from kdpnode.errors import KdpError
from kdpnode.geometry.sphere import Point
from kdpnode.ring_check import RingName
from kdpnode.schema import RingStatus, Status
from kdpnode.storage.home import Home
from kdpnode.swarm.folder import SwarmFolder
from kdpnode.tasks import gather

ROUND_INTERVAL_S = 1.0  # However many pages are open.
MEMBERS_A_ROUND = 40  # Besides the heads, whose rosters show most changes at once.
ANSWER_WAIT_S = 2.0
CALLERS = 16
RINGS: tuple[RingName, ...] = "place", "cohort"


class Seat(Struct):
    """A node's place on one ring. `head` and `relay` are nodes' names."""

    key: str
    head: str | None
    relay: str | None
    fingers: list[str]  # Given for heads only: members hold the same.


class Peer(Struct, kw_only=True):
    """A silent node keeps the anchor and the keys that it last showed."""

    name: str
    silent: bool
    anchor: Point | None
    seats: dict[RingName, Seat]


class Watch:
    def __init__(self, folder: SwarmFolder) -> None:
        self._folder = folder
        self.homes = self._listed()
        self._statuses: dict[str, Status] = {}
        self._silent: set[str] = set()
        self._asked_at: dict[str, float] = {}
        self._round_ended_at = -inf
        self._round = trio.Lock()
        self._callers = trio.CapacityLimiter(CALLERS)

    async def peers(self) -> list[Peer]:
        async with self._round:
            if trio.current_time() >= self._round_ended_at + ROUND_INTERVAL_S:
                self.homes = self._listed()  # The swarm may have come up again with more nodes.
                await gather(self._ask, self._due())
                self._round_ended_at = trio.current_time()
        names = {status.id: name for name, status in self._statuses.items()}
        seats = {ring: self._seats(ring, names) for ring in RINGS}
        return [
            Peer(
                name=name,
                silent=name in self._silent,
                anchor=self._statuses[name].anchor if name in self._statuses else None,
                seats={ring: seats[ring][name] for ring in RINGS if name in seats[ring]},
            )
            for name in self.homes
        ]

    def _listed(self) -> dict[str, Home]:
        return {node.name: self._folder.home(node.name) for node in self._folder.manifest().nodes}

    def _due(self) -> list[str]:
        """Return the nodes never asked, those that anyone calls head, and the longest unasked."""
        heads = {view.head for ring in RINGS for view in self._views(ring).values()}
        urgent, rest = [], []
        for name in self.homes:
            status = self._statuses.get(name)
            if name not in self._asked_at or (status and status.id in heads):
                urgent.append(name)
            else:
                rest.append(name)
        return urgent + sorted(rest, key=self._asked_at.__getitem__)[:MEMBERS_A_ROUND]

    async def _ask(self, name: str) -> None:
        async with self._callers, AsyncClient(self.homes[name], timeout_s=ANSWER_WAIT_S) as client:
            try:
                self._statuses[name] = await client.status()
                self._silent.discard(name)
            except KdpError:
                self._silent.add(name)
        self._asked_at[name] = trio.current_time()

    def _views(self, ring: RingName) -> dict[str, RingStatus]:
        views = {name: getattr(status.rings, ring) for name, status in self._statuses.items()}
        return {name: view for name, view in views.items() if view and name in self.homes}

    def _seats(self, ring: RingName, names: dict[str, str]) -> dict[str, Seat]:
        views = self._views(ring)
        headed = [
            view
            for name, view in views.items()
            if name not in self._silent and view.head == self._statuses[name].id
        ]
        # A head's roster is from this round, and a member's own view may be several rounds old.
        cluster_of = {
            names.get(member): view
            for view in sorted(headed, key=lambda view: view.term)
            for member in view.members
        }
        seats = {}
        for name, own in views.items():
            seat = seats[name] = Seat(own.key, None, None, [])
            if name not in self._silent and (cluster := cluster_of.get(name)):
                seat.head, seat.relay = (names.get(p or "") for p in (cluster.head, cluster.relay))
                if seat.head == name:
                    seat.fingers = [names[peer] for peer in cluster.fingers if peer in names]
        return seats
