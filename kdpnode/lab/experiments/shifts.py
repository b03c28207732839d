"""Play `cohort` while users come and go, and ask by habit with filters of their own.

In each hour the default's askers ask first. Then some of them ask by a variant that fetches when
asked, which shows what the attackers can do.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import replace
from functools import cache
from random import Random
from typing import Literal, NamedTuple

import numpy as np
import trio
from msgspec import structs

from kdpnode.geometry.sphere import Box, Point
from kdpnode.lab.attacks.naming import chance
from kdpnode.lab.attacks.timing import ATTACKERS, Flags, Known, Observed
from kdpnode.lab.data.datasets import Population
from kdpnode.lab.estimates import chance_of
from kdpnode.lab.experiments.provider import SESSION
from kdpnode.lab.experiments.stage import MOVE_GAP_S, SLOW_RINGS, Marks, Stage, staged
from kdpnode.lab.results import Exposure, Findings, Shifts
from kdpnode.lab.settings import Settings
from kdpnode.lab.system import Facts
from kdpnode.lab.systems.on_demand import OnDemand, boxes_under, disc_for
from kdpnode.privacy.mechanism import MechanismContext
from kdpnode.sim.scheduler import run_virtual
from kdpnode.sim.service import NAME, Connection
from kdpnode.tasks import gather
from kdpnode.wire.tiles import LayerName

CONTACTS = 4  # The steadiest users, whose addresses every invite has.
# The default has this many times more. If none of 50 is named, the chance may still be 0.07.
MORE_ASKERS = 10
ASKING_S = 4.0  # Each variant's queries fall at random instants in this time.
COINCIDES_S = 0.05  # Besides a frame's longest way.
# Heads leave here, so their heirs must notice within the round.
TIMERS = replace(SLOW_RINGS, watch_s=8.0, stabilise_s=12.0)
_SESSION = re.compile(rb"series (\d+) hour (\d+)\.")


class Series(NamedTuple):
    variant: Literal["default", "on demand"]
    habit: str
    asker: int  # Which no attacker is told.


def run(people: Population, settings: Settings, seed: int, tick: Callable[[], None]) -> Findings:
    habits = {"whenever online": people.online, "on arriving": people.arrived & people.online}
    series = []
    for habit, when in habits.items():
        able = np.flatnonzero(when.any(axis=0)).tolist()
        count = min(MORE_ASKERS * settings.askers, len(able))
        askers = Random(f"{seed} {habit}").sample(able, count)
        series += [Series("default", habit, asker) for asker in askers]
        series += [Series("on demand", habit, asker) for asker in askers[: settings.askers]]
    play = _Play(series, habits, Random(f"{seed} instants"))
    run_virtual(play.run, people, settings, seed, tick)
    online, marks = people.online.sum(axis=1), play.marks
    return Findings(
        shifts=Shifts(
            fewest_online=float(online.min()),
            most_online=float(online.max()),
            queries=marks.queries,
            failed_queries=marks.failed,
            first_failure=marks.first_failure,
            wrong_answers=marks.wrong,
            exposures=_exposures(play, people.online, settings) if marks.earn_a_score else [],
        )
    )


class _Play:
    def __init__(self, series: list[Series], habits: dict[str, Flags], random: Random) -> None:
        self.series, self.habits, self.marks = series, habits, Marks()
        self.seen: defaultdict[tuple[int, int], Observed] = defaultdict(
            lambda: Observed([], [], {})
        )
        self.facts: list[Facts] = []
        self._random = random
        self._to_heads: list[tuple[float, int]] = []  # When each frame arrived, and from whom.

    async def run(
        self, people: Population, settings: Settings, seed: int, tick: Callable[[], None]
    ) -> None:
        def mechanism(context: MechanismContext) -> OnDemand:
            address = stage.sim.device(context.peers.me.id).address
            return OnDemand(context, Connection(stage.service, address))

        async with staged(people, settings, seed, ring_timing=TIMERS, mechanism=mechanism) as stage:
            self._stage = stage
            await stage.admit(len(people.users))
            steadiest = np.argsort(-people.online.sum(axis=0), kind="stable")[:CONTACTS]
            contacts = tuple(stage.sim.devices[user].address for user in steadiest)
            for device in stage.sim.devices:
                device.identity = replace(device.identity, peers=contacts)
            stage.sim.network.arrival_taps.append(self._on_arrival)
            for hour, online in enumerate(people.online):
                await _change_shift(stage, online, hour)
                await stage.settle()
                self.facts.append(stage.facts(hour))
                for variant in ("default", "on demand"):
                    await self._ask_all(variant, hour)
                stage.service.requests.clear()
                tick()
            for session, requests in stage.service.sessions.items():
                if found := _SESSION.search(session.encode()):
                    logged = ((stage.user_at[each.sender], each.box) for each in requests)
                    self.seen[int(found[1]), int(found[2])].requests.extend(logged)

    def _on_arrival(self, sender: str, receiver: str, frame: bytes) -> None:
        if any(ring.state.headed for ring in self._stage.sim.at(receiver).node.rings):
            self._note(self._stage.user_at[sender], frame)

    def _note(self, sender: int, frame: bytes) -> None:
        self._to_heads.append((trio.current_time(), sender))
        for number, hour in _SESSION.findall(frame):
            self.seen[int(number), int(hour)].senders.append(sender)

    async def _ask_all(self, variant: str, hour: int) -> None:
        async def ask(number: int) -> None:
            await trio.sleep_until(instants[number])
            await self._ask(self.series[number], f"series {number} hour {hour}.")

        settings, now = self._stage.settings, trio.current_time()
        instants = {
            number: now + ASKING_S * self._random.random()
            for number, each in enumerate(self.series)
            if each.variant == variant and self.habits[each.habit][hour, each.asker]
        }
        self._to_heads.clear()
        await gather(ask, list(instants))
        window_s = (settings.link_ms + settings.jitter_ms) / 1000 + COINCIDES_S
        await trio.sleep(window_s)
        times, senders = np.array(self._to_heads).reshape(-1, 2).T
        busy = Counter(user for _, user in {(at // window_s, user) for at, user in self._to_heads})
        for number, at in instants.items():
            for user in senders[(at <= times) & (times <= at + window_s)].astype(int).tolist():
                self.seen[number, hour].stirred[user] = min(1, busy[user] * window_s / ASKING_S)

    async def _ask(self, series: Series, session: str) -> None:
        stage = self._stage
        node = stage.sim.devices[series.asker].node
        if series.variant == "default":
            await stage.ask(series.asker, session, self.marks)
        elif isinstance(node.mechanism, OnDemand) and node.tracker.anchor:
            if node.mechanism.ring.state.headed:  # It tells itself, with no frame.
                self._note(series.asker, session.encode())
            layer = LayerName(NAME, ((SESSION, session),))
            await node.mechanism.fetch_now(layer, node.tracker.anchor, stage.settings.within_m)


async def _change_shift(stage: Stage, online: Flags, hour: int) -> None:
    sim = stage.sim
    running = [device.index for device in sim.live]
    for device in sim.devices:
        if online[device.index] and not device.running:
            position = stage.people.at(hour, device.index)
            device.memory = structs.replace(device.memory, position=position)
            await sim.start(device)
            await trio.sleep(2 * MOVE_GAP_S)
    for user, is_head in stage.heads_last(running):
        if not online[user]:
            sim.stop(sim.devices[user])
        elif not stage.move(user, hour):
            continue
        await trio.sleep(MOVE_GAP_S * (8 if is_head else 1 if online[user] else 4))


def _exposures(play: _Play, online: Flags, settings: Settings) -> list[Exposure]:
    @cache
    def needed(anchor: Point) -> frozenset[Box]:
        disc = disc_for(anchor, settings.within_m, settings.privacy_radius_m)
        return frozenset(boxes_under(disc))

    would_fetch = [list(map(needed, facts.anchors.points)) for facts in play.facts]
    rows: defaultdict[tuple[Series, str], list[tuple[float, float, float]]] = defaultdict(list)
    for number, series in enumerate(play.series):
        would_ask = play.habits[series.habit]
        seen = [play.seen[number, hour] for hour in range(len(online))]
        hours = np.flatnonzero(would_ask[:, series.asker])
        blind = float(np.mean(1 / online[hours].sum(axis=1)))
        known = Known(play.facts, would_ask, would_fetch)
        for name, attacker in ATTACKERS.items():
            weights = np.where(online, attacker(seen, known), -np.inf)
            chances = [chance(weights[hour], series.asker) for hour in hours]
            rows[series._replace(asker=0), name].append(
                (float(np.mean(chances)), chances[-1], blind)
            )
    return [
        Exposure(
            variant=series.variant,
            habit=series.habit,
            attacker=name,
            chance=chance_of(overall),
            last_chance=chance_of(last),
            blind=chance_of(blinds),
        )
        for (series, name), marks in rows.items()
        for overall, last, blinds in [zip(*marks, strict=True)]
    ]
