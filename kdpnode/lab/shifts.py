"""Play `cohort` with its default settings, while users come and go and ask by habit.

One hour is `ROUND_S`, and a tile's life, a standing filter's day and a head's term shrink with it.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from random import Random
from typing import Literal, NamedTuple, TypeAlias

import numpy as np
import trio
from msgspec import structs
from numpy.typing import NDArray

from kdpnode.lab.datasets import Population
from kdpnode.lab.hourly import HOUR_S
from kdpnode.lab.settings import Settings
from kdpnode.lab.stage import MOVE_GAP_S, SESSION, SLOW_RINGS, Stage, staged
from kdpnode.overlay.rules import RingTiming
from kdpnode.privacy.cohort import Cohort
from kdpnode.privacy.mechanism import MechanismContext
from kdpnode.privacy.timing import QueryTiming
from kdpnode.tasks import gather
from kdpnode.wire.queries import Question

ROUND_S = 40.0
ASK_AT_S = 30.0
DAY_HOURS = 24
TERM_S = RingTiming().rotation_s / HOUR_S * ROUND_S
GROWTH = 5
SEEDS = 4  # The steadiest users, whose addresses every invite has.

# Heads leave here, so their heirs must notice within the round.
TIMERS = replace(SLOW_RINGS, watch_s=8.0, stabilise_s=12.0)
SCALED = QueryTiming(
    query_s=ROUND_S - ASK_AT_S - 1,
    tile_life_s=0.95 * ROUND_S,  # So that a query an hour after another finds no tile.
    standing_s=DAY_HOURS * ROUND_S,
    timetable_s=ROUND_S / 10,
    stand_in_s=ROUND_S / 2,
)

Habit: TypeAlias = Literal["online", "arriving"]
# The filter has stood since a query before the first hour; stands from the habit's first query;
# or never stands.
Filters: TypeAlias = Literal["standing", "new", "off"]
Flags: TypeAlias = NDArray[np.bool_]


class Series(NamedTuple):
    """One user's queries, all with a filter that nobody else uses."""

    habit: Habit
    filters: Filters
    asker: int  # The answer sheet, which no attacker is shown.


@dataclass
class Diary:
    """What happened. Row 0 of each array is the hour before the first, with all users on."""

    series: list[Series]
    online: Flags
    asks: dict[Habit, Flags]  # When each user would ask, if it had that habit.
    heads: list[NDArray[np.int_]] = field(default_factory=list)
    # For each series and hour: who asked the provider for its filter, and which heads read it.
    senders: defaultdict[tuple[int, int], set[int]] = field(
        default_factory=lambda: defaultdict(set)
    )
    readers: defaultdict[tuple[int, int], set[int]] = field(
        default_factory=lambda: defaultdict(set)
    )
    tally: Counter[str] = field(default_factory=Counter)


class Watched(Cohort):
    """The default mechanism, but its head notes what it reads, and lets only some filters stand.

    One network so serves for the series with standing filters and for those without.
    """

    def __init__(self, parts: MechanismContext, read: Callable[[str, int], bool]) -> None:
        """`read` is given the head's address and the series, and says whether it may stand."""
        super().__init__(replace(parts, ring_timing=replace(parts.ring_timing, rotation_s=TERM_S)))
        let_stand = self.standing.asked

        def asked(question: Question) -> None:
            if read(parts.peers.contact.address, int(dict(question.filter)[SESSION])):
                let_stand(question)

        self.standing.asked = asked  # type: ignore[method-assign]


def real_shifts(people: Population, settings: Settings, seed: int) -> Diary:
    online = np.vstack([np.ones_like(people.online[0]), people.online])
    arriving = np.vstack([online[0], people.arrived & people.online])
    asks: dict[Habit, Flags] = {"online": online, "arriving": arriving}
    # Four in six series stand, and a cohort keeps only so many filters.
    count = min(settings.askers // 2 + 1, max(6, 2 * int(online.sum(axis=1).min()) // settings.k))
    kinds: tuple[Filters, ...] = ("standing", "new", "off")
    return Diary(_series(asks, kinds, count, seed), online, asks)


def growth(people: Population, settings: Settings, seed: int) -> Diary:
    hours, users = people.online.shape
    first = users // GROWTH
    counts = np.linspace(first, users, hours + 1).round()
    online = np.arange(users) < counts[:, None]
    # The askers are among the first users, and those who join later keep silent.
    series = _series(
        {"online": online & online[0]}, ("standing", "off"), settings.askers // 2 + 1, seed
    )
    return Diary(series, online, {"online": online})


def _series(
    asks: dict[Habit, Flags], kinds: Sequence[Filters], count: int, seed: int
) -> list[Series]:
    series = []
    for habit, when in asks.items():
        able = np.flatnonzero(when[1:].any(axis=0)).tolist()
        askers = Random(f"{seed} {habit}").sample(able, min(count, len(able)))
        series += [Series(habit, filters, asker) for filters in kinds for asker in askers]
    return series


async def play(
    diary: Diary, people: Population, settings: Settings, seed: int, tick: Callable[[], None]
) -> Diary:
    """Fill in `diary`. `tick` is called after each hour."""
    row = 0

    def read(address: str, number: int) -> bool:
        diary.readers[number, row].add(stage.user_at[address])
        return diary.series[number].filters != "off"

    async with staged(
        people,
        settings,
        seed,
        rings="cohort",
        mechanism=lambda parts: Watched(parts, read),
        ring_timing=TIMERS,
        timing=SCALED,
    ) as stage:
        await stage.admit(int(diary.online[0].sum()), 0)
        await stage.settle()
        steadiest = np.argsort(-diary.online.sum(axis=0), kind="stable")[:SEEDS].tolist()
        for device in stage.sim.devices:  # For when it comes back on.
            peers = tuple(d.address for d in stage.sim.devices if d.index in steadiest)
            device.identity = replace(device.identity, peers=peers)
        for row in range(len(diary.online)):
            began_at = trio.current_time()
            if row:
                await _change_shift(stage, diary.online[row], row - 1)
            await stage.settle(began_at + ASK_AT_S - trio.current_time())
            await trio.sleep_until(began_at + ASK_AT_S)
            diary.heads.append(stage.heads())
            await _ask_by_habit(stage, diary, row)
            await trio.sleep_until(began_at + ROUND_S)
            for session, requests in stage.service.sessions.items():
                diary.senders[int(session), row] = {stage.user_at[r.sender] for r in requests}
                stage.tally["provider_requests"] += len(requests)
            stage.service.sessions.clear()
            if row:
                tick()
        diary.tally = stage.tally
    return diary


async def _change_shift(stage: Stage, online: Flags, hour: int) -> None:
    sim = stage.sim
    running = [device.index for device in sim.live]
    for device in sim.devices:
        if online[device.index] and not device.running:
            device.memory = structs.replace(
                device.memory, position=stage.people.at(hour, device.index)
            )
            await sim.start(device)
            await trio.sleep(2 * MOVE_GAP_S)
    await stage.admit(max(len(sim.devices), int(online.sum())), hour)
    for user, is_head in stage.heads_last(running):
        if not online[user]:
            sim.stop(sim.devices[user])
        elif not stage.move(user, hour):
            continue
        await trio.sleep(MOVE_GAP_S * (8 if is_head else 1 if online[user] else 4))


async def _ask_by_habit(stage: Stage, diary: Diary, row: int) -> None:
    due = [
        number
        for number, (habit, filters, asker) in enumerate(diary.series)
        if diary.asks[habit][row, asker] and (row or filters == "standing")
    ]
    await gather(lambda number: stage.ask(diary.series[number].asker, str(number)), due)
