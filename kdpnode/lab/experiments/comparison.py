"""Play the paper's experiment: everyone is online, and some ask once an hour, with no cache."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from random import Random

import numpy as np
import trio

from kdpnode.geometry.sphere import Disc, Point
from kdpnode.lab.data.datasets import Population
from kdpnode.lab.experiments.meter import Meter
from kdpnode.lab.experiments.record import Record, Timed
from kdpnode.lab.experiments.stage import SLOW_RINGS, Stage, staged
from kdpnode.lab.experiments.standalone import play_alone
from kdpnode.lab.results import Findings
from kdpnode.lab.settings import Settings
from kdpnode.lab.system import Compared, Sighting, Standalone, System
from kdpnode.lab.systems.cohorts import Cohorts
from kdpnode.lab.systems.geo import BUDGETS_SPENT
from kdpnode.lab.systems.turns import Turns
from kdpnode.privacy.timing import QueryTiming
from kdpnode.sim.scheduler import run_virtual
from kdpnode.tasks import gather

# Nobody fails here, so the timers that find failures hardly need to run.
TIMERS = replace(
    SLOW_RINGS,
    watch_s=120.0,
    ping_s=120.0,
    tick_s=20.0,
    publish_s=12.0,
    stabilise_s=90.0,
    fingers_s=45.0,
    reunion_s=90.0,
)
QUIET_S = TIMERS.publish_s + 1  # Under `paper` an asker reads its own roster, which must be fresh.
# No session is used twice, so no tile is. This life only frees their memory.
NO_CACHE = QueryTiming(tile_life_s=120.0)


def run(
    kinds: Sequence[type[Compared]],
    people: Population,
    settings: Settings,
    seed: int,
    tick: Callable[[], None],
) -> Findings:
    """Run systems that can share one network. `tick` is called after each hour."""
    records = [Record.blank(kind(settings), len(people.users)) for kind in kinds]
    if isinstance(system := records[0].system, Standalone):
        run_virtual(play_alone, system, records[0], people, seed, tick)
    else:
        run_virtual(play, records, people, seed, tick)
    return Findings(systems=[record.result() for record in records])


async def play(
    records: list[Record], people: Population, seed: int, tick: Callable[[], None]
) -> None:
    systems = [record.system for record in records if isinstance(record.system, System)]
    settings, rings, (hours, users) = systems[0].settings, systems[0].rings, people.lats.shape
    random, askers = Random(f"{seed} timed"), len(records[0].series)
    # No other user enters a query of the default, so their moves would only cost time.
    movers = range(askers if type(systems[0]) is Cohorts else users)
    shared = systems[0].shares_ring
    async with staged(
        people,
        settings,
        seed,
        {"mechanism": rings},
        mechanism=(lambda context: Turns(systems, context)) if shared else systems[0].mechanism,
        ring_timing=TIMERS,
        query_timing=NO_CACHE,
    ) as stage:
        await stage.admit(users)
        await trio.sleep(QUIET_S)
        built = stage.counters()
        for hour in range(hours):
            turns = records * settings.timed
            timed = random.sample(range(askers, users), min(len(turns), users - askers))
            for user, record in zip(timed, turns, strict=False):
                await _move_and_ask(stage, record, user, hour)
            await stage.move_all(movers, hour)
            await stage.settle()
            await stage.finish_repairs()
            await trio.sleep(QUIET_S)
            facts = stage.facts(hour)
            for record in records:
                record.facts.append(facts)
                await _ask_all(stage, record, hour)
                counters = [device.node.counters for device in stage.sim.devices[:askers]]
                record.budget_spent.append(float(np.mean([c[BUDGETS_SPENT] > 0 for c in counters])))
            stage.service.requests.clear()
            tick()
        for record in records:
            record.counters = stage.counters() - built


def _give_turn(stage: Stage, user: int, record: Record, *, timed: bool = False) -> None:
    mechanism = stage.sim.devices[user].node.mechanism
    if isinstance(mechanism, Turns):
        mechanism.give(record.system.name, timed=timed)


async def _move_and_ask(stage: Stage, record: Record, user: int, hour: int) -> None:
    session, began_at = f"timed {hour} {user}", trio.current_time()
    _give_turn(stage, user, record, timed=True)
    with Meter(stage.sim.network) as meter:
        moved = stage.move(user, hour)
        answer = await stage.ask(user, session, record.marks)
    _give_turn(stage, user, record)
    requests = stage.service.sessions.pop(session, [])
    if answer is not None:
        ms = 1000 * (trio.current_time() - began_at)
        record.timed.append(Timed(moved, ms, meter.messages, meter.bytes, len(requests)))


async def _ask_all(stage: Stage, record: Record, hour: int) -> None:
    async def ask(user: int) -> None:
        session = f"{record.system.name} {hour} {user}"
        _give_turn(stage, user, record)
        answer = await stage.ask(user, session, record.marks)
        requests = stage.service.sessions.pop(session, [])
        if answer is not None and requests:
            probes = [Disc(Point(p.lat, p.lon), p.radius_m) for p in answer.receipt.probes or []]
            sender = stage.user_at[requests[-1].sender]
            boxes = [(request.at, request.box) for request in requests]
            record.series[user].append(Sighting(hour, sender, probes, boxes))

    await gather(ask, range(len(record.series)))
