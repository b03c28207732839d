"""A keeper's work in one region: follow the other keepers, and fetch when it has the turn."""

from math import inf
from typing import NoReturn

import trio

from kdpnode.atlas.fetcher import Fetcher
from kdpnode.atlas.keeper.checks import Checks
from kdpnode.atlas.keeper.kept_layer import KeptLayer
from kdpnode.atlas.keeper.region import Region
from kdpnode.atlas.keeper.replica import GIVE_UP_S, Replica
from kdpnode.atlas.keeper.requests import Requests
from kdpnode.atlas.keeper.schedule import Job, next_holder, patience_s
from kdpnode.atlas.store import size_bytes
from kdpnode.geometry.grid import Square
from kdpnode.wire.limits import MAX_COUNT
from kdpnode.wire.tiles import Turn

MAX_RUNNING = 8  # Jobs handed to the fetcher at once. The rest wait, so that ranks can change.
HANDOVER_S = 1.0


class Refresher:
    def __init__(self, region: Region, fetcher: Fetcher) -> None:
        self.life = trio.CancelScope()
        self._region = region
        self._context = region.context
        self._fetcher = fetcher
        self._me = region.context.peers.me.id
        self._replicas: dict[bytes, Replica] = {}
        self._running: dict[tuple[bytes, Square], trio.CancelScope] = {}
        self._began_at = trio.current_time()
        self._due_since = self._failing_since = inf
        self._requests = Requests(region, fetcher)
        self._checks = Checks(region, self._requests)

    async def run(self) -> None:
        with self.life:
            async with trio.open_nursery() as self._nursery:
                self._nursery.start_soon(self._checks.run)
                await self._work()

    async def _work(self) -> NoReturn:
        while True:
            keepers = self._region.keepers()
            wait_s = self._step(keepers) if self._me in keepers else inf
            await self._region.alarm.wait(min(wait_s, self._context.timing.heartbeat_s))

    def _step(self, keepers: list[bytes]) -> float:
        """Do what can be done now, and return how soon there may be more."""
        region, timing, now = self._region, self._context.timing, self._context.peers.now()
        self._follow([peer for peer in keepers if peer != self._me])
        region.renew_wants()
        if not self._has_turn():
            self._failing_since = inf
            for scope in self._running.values():
                scope.cancel()
        if not all(replica.settled for replica in self._replicas.values()):
            return GIVE_UP_S
        every = [
            (layer, job, layer.due_at(job, timing.refresh_share)) for layer, job in self._jobs(now)
        ]
        due = [(layer, job) for layer, job, due_at in every if due_at <= now]
        wait_s = min((max(at - now, 0.01) for _, _, at in every if at > now), default=inf)
        if all(job.square in layer.troubles for layer, job in due):
            self._checks.alarm.ring()  # The provider is left to the holder until its round is done.
        if not due:
            self._due_since = self._failing_since = inf
            return wait_s
        self._due_since = min(self._due_since, trio.current_time())
        return min(wait_s, self._fetch(due, keepers) if self._has_turn() else self._wait(keepers))

    def _follow(self, others: list[bytes]) -> None:
        """Copy from the other keepers for good, and from each former one once."""
        region, now = self._region, trio.current_time()
        region.fellows = {peer: until for peer, until in region.fellows.items() if until > now}
        region.fellows |= dict.fromkeys(others, now + 2 * self._context.timing.heartbeat_s)
        region.predecessors -= {p for p, r in self._replicas.items() if r.former and r.settled}
        former = dict.fromkeys(sorted(region.predecessors), True) | dict.fromkeys(others, False)
        for peer, replica in list(self._replicas.items()):
            if former.get(peer) != replica.former:
                self._replicas.pop(peer).life.cancel()
        for peer in former:
            if peer not in self._replicas:
                self._replicas[peer] = Replica(region, peer, former=former[peer])
                self._nursery.start_soon(self._replicas[peer].run)

    def _jobs(self, now: float) -> list[tuple[KeptLayer, Job]]:
        # Below k, all that is held is refreshed alike, wherever the few members are.
        view, k = self._context.cohort.state.view, self._context.charter().k
        few = view is not None and view.alone and view.placed < k
        layers = self._region.layers.values()
        before = [dict(layer.troubles) for layer in layers]
        size = size_bytes(self._region.store)
        found = [(layer, job) for layer in layers for job in layer.jobs(now, size, all_held=few)]
        if before != [layer.troubles for layer in layers]:
            self._region.tell()
        return sorted(found, key=lambda pair: pair[1].rank)

    def _has_turn(self) -> bool:
        return self._region.turn is not None and self._region.turn.holder == self._me

    def _heard(self) -> list[bytes]:
        return [
            peer for peer, replica in self._replicas.items() if replica.heard and not replica.former
        ]

    def _wait(self, keepers: list[bytes]) -> float:
        """Take the turn if its holder has gone, or has left due work undone for too long."""
        turn = self._region.turn
        # A new keeper, in a cohort that has just changed, may yet be handed the tiles.
        handed_by = min(self._began_at, self._context.cohort.state.resized_at) + HANDOVER_S
        since = max(self._due_since, self._region.progress_at, handed_by)
        left_s = since + patience_s(turn, keepers, self._me, self._heard()) - trio.current_time()
        if left_s > 0:
            return max(left_s, 0.01)
        self._hand_turn(self._me)
        return inf

    def _hand_turn(self, holder: bytes) -> None:
        number = self._region.turn.number + 1 if self._region.turn else 0
        self._region.give_turn(Turn(min(number, MAX_COUNT), holder))

    def _fetch(self, due: list[tuple[KeptLayer, Job]], keepers: list[bytes]) -> float:
        timing, now = self._context.timing, trio.current_time()
        heir = next_holder(keepers, self._me, self._heard())
        if heir:
            # Its own tiles are left to the others, unless they have failed at them.
            late = self._context.peers.now() - timing.failing_s
            due = [
                (layer, job)
                for layer, job in due
                if not (job.last and job.last.keeper == self._me)
                or layer.due_at(job, timing.refresh_share) < late
            ]
            if not due or now > self._failing_since + timing.failing_s:
                if not self._running:
                    self._hand_turn(heir)
                return inf
        wait_s = inf
        for layer, job in due:
            key = layer.source.key, job.square
            failure = self._fetcher.failure(layer.source, job.square)
            if failure and failure.retry_at > now:
                wait_s = min(wait_s, failure.retry_at - now)
            elif key not in self._running and len(self._running) < MAX_RUNNING:
                self._running[key] = trio.CancelScope()
                self._nursery.start_soon(self._do, layer, job)
        return wait_s

    async def _do(self, layer: KeptLayer, job: Job) -> None:
        key = layer.source.key, job.square
        try:
            with self._running[key]:
                if await self._requests.fetch(layer, job.square, job.rank):
                    self._failing_since = inf
                else:
                    self._failing_since = min(self._failing_since, trio.current_time())
        finally:
            del self._running[key]
            self._region.tell()
