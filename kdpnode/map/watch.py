"""Follow a swarm's rings from its nodes' statuses, at a cost that leaves the nodes their cores.

There is no task here: nodes are asked only when a page asks.
"""

from math import inf

import trio
from msgspec import Struct

from kdpnode.client import AsyncClient
from kdpnode.errors import KdpError
from kdpnode.geometry.sphere import Point
from kdpnode.map.provider_log import Logged, ProviderLog
from kdpnode.ring_check import RingName
from kdpnode.schema import RingStatus, ShownProbe, Status
from kdpnode.storage.home import Home
from kdpnode.swarm import processes
from kdpnode.swarm.folder import Manifest, SwarmFolder
from kdpnode.tasks import gather

ROUND_INTERVAL_S = 1.0  # However many pages are open.
MEMBERS_A_ROUND = 40  # Besides the heads, whose rosters show most changes at once.
ANSWER_WAIT_S = 2.0
CALLERS = 16
RINGS: tuple[RingName, ...] = "place", "cohort"


class Seat(Struct):
    """A node's place on one ring. `head` is a node's name."""

    key: str
    head: str | None
    fingers: list[str]  # Given for heads only: members hold the same.


class Peer(Struct, kw_only=True):
    """A silent node keeps the anchor and the keys that it last showed."""

    name: str
    silent: bool
    anchor: Point | None
    seats: dict[RingName, Seat]
    keeper: bool
    probes: list[ShownProbe]  # Its cohort's, if it is the head.


class Snapshot(Struct):
    peers: list[Peer]
    log: Logged | None  # None if the swarm runs no provider of its own.


class SwarmStopped(KdpError):
    slug, status, title = "swarm-stopped", 503, "The swarm is stopped"


class Watch:
    def __init__(self, folder: SwarmFolder) -> None:
        self._folder = folder
        self._log = ProviderLog(folder.requests_log)
        self._logged: Logged | None = None
        self._stopped = False
        self.homes = self._listed(folder.manifest())
        self._statuses: dict[str, Status] = {}
        self._silent: set[str] = set()
        self._asked_at: dict[str, float] = {}
        self._round_ended_at = -inf
        self._round = trio.Lock()
        self._callers = trio.CapacityLimiter(CALLERS)

    async def snapshot(self) -> Snapshot:
        async with self._round:
            if trio.current_time() >= self._round_ended_at + ROUND_INTERVAL_S:
                await self._ask_round()
                self._round_ended_at = trio.current_time()
        if self._stopped:
            raise self._refusal()
        names = {status.id: name for name, status in self._statuses.items()}
        seats = {ring: self._seats(ring, names) for ring in RINGS}
        return Snapshot([self._peer(name, seats) for name in self.homes], self._logged)

    async def check_running(self) -> None:
        """Raise if no node runs. The remedy for one dead node would then block `kdp swarm up`."""
        if not await self._any_running():
            raise self._refusal()

    async def _any_running(self) -> bool:
        running = await trio.to_thread.run_sync(processes.running, self._folder)
        return bool(running.keys() & self.homes.keys())

    def _refusal(self) -> SwarmStopped:
        return SwarmStopped(str(self._folder.stopped()))

    async def _ask_round(self) -> None:
        manifest = self._folder.manifest()  # The swarm may have come up again with more nodes.
        self.homes, provider = self._listed(manifest), manifest.provider
        due = self._due()
        await gather(self._ask, due)
        self._stopped = self._silent.issuperset(due) and not await self._any_running()
        if self._stopped:
            self._statuses, self._asked_at = {}, {}
        self._logged = (
            await trio.to_thread.run_sync(self._log.summary, provider.url) if provider else None
        )

    def _listed(self, manifest: Manifest) -> dict[str, Home]:
        return {node.name: self._folder.home(node.name) for node in manifest.nodes}

    def _peer(self, name: str, seats: dict[RingName, dict[str, Seat]]) -> Peer:
        status, silent = self._statuses.get(name), name in self._silent
        atlas = status.atlas if status and not silent else None
        return Peer(
            name=name,
            silent=silent,
            anchor=status.anchor if status else None,
            seats={ring: seats[ring][name] for ring in RINGS if name in seats[ring]},
            keeper=bool(atlas and atlas.keeper.regions),
            probes=(atlas.group or []) if atlas else [],
        )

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
            seat = seats[name] = Seat(own.key, None, [])
            if name not in self._silent and (cluster := cluster_of.get(name)):
                seat.head = names.get(cluster.head or "")
                if seat.head == name:
                    seat.fingers = [names[peer] for peer in cluster.fingers if peer in names]
        return seats
