"""A keeper's work in one region: follow the other keepers, and fetch when it has the turn."""

import logging
from math import inf
from typing import NoReturn

import trio
from msgspec.structs import replace

from kdpnode.atlas.fetcher import Fetcher, Tiles
from kdpnode.atlas.kept_layer import KeptLayer
from kdpnode.atlas.region import Region
from kdpnode.atlas.replica import GIVE_UP_S, Replica
from kdpnode.atlas.schedule import Job, next_holder, patience_s
from kdpnode.errors import KdpError, ProviderFailed
from kdpnode.geometry.grid import FINEST_LEVEL, Square
from kdpnode.providers.provider import TooLarge
from kdpnode.wire.limits import MAX_COUNT
from kdpnode.wire.tiles import Manifest, Turn

log = logging.getLogger(__name__)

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
        self._due_since = self._failing_since = inf
        self._last_replies: dict[tuple[bytes, Square], tuple[str, list[Manifest]]] = {}

    async def run(self) -> None:
        with self.life:
            async with trio.open_nursery() as self._nursery:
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
        every = self._jobs(now)
        due = [(layer, job) for layer, job in every if job.due_at(timing.refresh_share) <= now]
        later_s = (job.due_at(timing.refresh_share) - now for _, job in every)
        wait_s = min((max(each, 0.01) for each in later_s if each > 0), default=inf)
        if not due:
            self._due_since = self._failing_since = inf
            return wait_s
        self._due_since = min(self._due_since, trio.current_time())
        return min(wait_s, self._fetch(due, keepers) if self._has_turn() else self._wait(keepers))

    def _follow(self, others: list[bytes]) -> None:
        """Copy from the other keepers for good, and from each former one once."""
        region = self._region
        region.predecessors -= {p for p, r in self._replicas.items() if r.former and r.settled}
        former = dict.fromkeys(sorted(region.predecessors), True) | dict.fromkeys(others, False)
        for peer in [
            peer for peer, each in self._replicas.items() if former.get(peer) != each.former
        ]:
            self._replicas.pop(peer).life.cancel()
        for peer in former:
            if peer not in self._replicas:
                self._replicas[peer] = Replica(region, peer, former=former[peer])
                self._nursery.start_soon(self._replicas[peer].run)

    def _jobs(self, now: float) -> list[tuple[KeptLayer, Job]]:
        # Below k, all that is held is refreshed alike, wherever the few members are.
        state = self._context.cohort.state
        few = state.view is not None and state.view.alone and state.rules.too_small(state.view)
        layers = self._region.layers.values()
        before = [dict(layer.troubles) for layer in layers]
        found = [(layer, job) for layer in layers for job in layer.jobs(now, all_held=few)]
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
        heard = turn is not None and turn.holder in self._heard()
        since = max(self._due_since, self._region.progress_at)
        if turn is None:  # In a cohort that has just changed, a former keeper may yet speak up.
            changed_at = self._context.cohort.state.resized_at
            since = max(since, min(since, changed_at) + HANDOVER_S)
        left_s = since + patience_s(turn, keepers, self._me, heard=heard) - trio.current_time()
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
                or job.due_at(timing.refresh_share) < late
            ]
            if not due or now > self._failing_since + timing.failing_s:
                if not self._running:
                    self._hand_turn(heir)
                return inf
        wait_s = inf
        for layer, job in due:
            key, failure = (
                (layer.source.key, job.square),
                self._fetcher.failure(layer.source, job.square),
            )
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
                tiles = await self._ask(layer, job)
                with trio.CancelScope(shield=True):  # What has arrived is kept.
                    period_s, sign = layer.least_period_s(), self._context.signatures.signed
                    signed = [
                        sign(replace(manifest, fresh_s=max(manifest.fresh_s, period_s)))
                        for manifest in tiles.manifests
                    ]
                    await self._region.store.add(signed, tiles.parts)
                if tiles.validator:
                    self._last_replies[key] = tiles.validator, signed
                self._failing_since = inf
                self._region.arrived(signed)
        except TooLarge:
            if job.square.level < FINEST_LEVEL:
                layer.divided.add(job.square)
            else:
                text = f"provider {self._region.provider} sends too much about one spot"
                layer.note(job.square, text, lasting=True)
        except KdpError as error:
            self._failing_since = min(self._failing_since, trio.current_time())
            if not isinstance(error, ProviderFailed):  # Its words name a folder of this device.
                self._fetcher.put_off(layer.source, job.square, "a keeper cannot write to its disk")
            if failure := self._fetcher.failure(layer.source, job.square):
                layer.note(job.square, failure.text)
        finally:
            del self._running[key]
            self._region.tell()

    async def _ask(self, layer: KeptLayer, job: Job) -> Tiles:
        """Ask only for changes, if this keeper still has all of its own last reply."""
        store, began_at = self._region.store, self._context.peers.now()
        validator, last = self._last_replies.pop((layer.source.key, job.square), (None, []))
        if not all(store.has(part.digest) for manifest in last for part in manifest.parts):
            validator = None
        tiles = await self._fetcher.fetch(layer.source, job.square, job.rank, validator)
        return tiles or Tiles([replace(m, fetched_at=began_at) for m in last], {}, validator)
