"""The systems run through real messages, their attackers are sound, and none can cheat."""

from functools import cache

import numpy as np
import pytest
import trio

from kdpnode.errors import BadInput, TooFewPeers
from kdpnode.files.city import make_city
from kdpnode.geometry.sphere import Point
from kdpnode.lab.attacks.naming import OWN
from kdpnode.lab.data.datasets import load
from kdpnode.lab.experiments import comparison, upkeep
from kdpnode.lab.experiments.record import Record
from kdpnode.lab.settings import Settings
from kdpnode.lab.system import System
from kdpnode.lab.systems import geo
from kdpnode.lab.systems.catalogue import BUILT_IN
from kdpnode.lab.systems.nutpp import SORTS, FullSort
from kdpnode.privacy.paper import Paper
from kdpnode.schema import Query
from kdpnode.sim.scheduler import run_virtual
from kdpnode.sim.simulation import Setup, simulate
from kdpnode.wire.queries import NoisePoint

SETTINGS = Settings(k=5, alpha=3, askers=8, timed=1)
USERS = 30


def no_tick():
    pass


class Exact(Paper):
    async def group(self, position):
        return (NoisePoint(position, 0, None),)


class Failing(Paper):
    async def group(self, position):
        raise TooFewPeers("nobody is here")


class Careless(Exact):
    async def ask(self, query, search):
        return await super().ask(Query(filter={"category": "none"}, within_m=1000), search)


def lazily_attacked(kind):
    class Plugged(System):
        name, shares_ring = kind.__name__, True

        def mechanism(self, context):
            return kind(context)

        def weigh(self, facts, seen, earlier):
            return np.zeros(len(facts.ids))

    return Plugged


def people():
    return load("synthetic", users=USERS, hours=3, seed=1, always_on=True)


@cache
def on_the_place_ring():
    kinds = [BUILT_IN[name] for name in ("mobihide", "geo", "paper", "nutpp")]
    kinds += map(lazily_attacked, (Exact, Failing, Careless))
    records = [Record.blank(kind(SETTINGS), USERS) for kind in kinds]
    run_virtual(comparison.play, records, people(), 1, no_tick)
    return {record.system.name: record for record in records}


@cache
def result(name):
    if name in ("cohort", "tor", "offline"):
        return comparison.run([BUILT_IN[name]], people(), SETTINGS, 1, no_tick).systems[0]
    return on_the_place_ring()[name].result()


@pytest.mark.parametrize("name", BUILT_IN)
def test_every_system_answers_exactly_and_only_an_atlas_or_a_map_asks_nothing(name):
    found = result(name)
    assert found.queries >= 24 and (found.failed_queries, found.wrong_answers) == (0, 0)
    silent = name in ("cohort", "offline")
    assert (found.score.provider_requests.value == 0) == silent
    assert (found.score.dr[-1].value == pytest.approx(1 / USERS, abs=1e-4)) == silent


def test_a_lazy_attacker_does_not_flatter_its_mechanism():
    score = result("Exact").score
    assert score.dr_without_sender[0].value == 1
    assert score.last_dr_by_attacker[OWN].value < 0.5


def test_failed_or_wrong_answers_get_no_score():
    failing, careless = result("Failing"), result("Careless")
    assert (failing.score, failing.first_failure) == (None, "nobody is here")
    assert careless.score is None and careless.wrong_answers


def test_an_attacker_that_returns_nonsense_is_refused(monkeypatch):
    record = on_the_place_ring()["Exact"]
    monkeypatch.setattr(record.system, "weigh", lambda *_: np.full(USERS, np.nan))
    with pytest.raises(BadInput, match="one number for each user"):
        record.result()


def test_mobihide_hides_one_query_among_k_and_the_attacker_never_loses_the_asker():
    record = on_the_place_ring()["mobihide"]
    for asker, series in enumerate(record.series):
        for seen in series:
            possible = record.system.weigh(record.facts[seen.hour], seen, []) >= 0
            assert possible[asker]
            assert SETTINGS.k <= possible.sum() < 2 * SETTINGS.k


def test_the_papers_mechanism_falls_to_one_query():
    assert result("paper").score.dr_without_sender[0].value > 0.8


def test_geo_reuses_reports_and_its_attacker_beats_a_blind_guess():
    series = on_the_place_ring()["geo"].series
    assert min(len({seen.probes[0].centre for seen in each}) for each in series) == 1
    assert result("geo").score.last_dr_by_attacker[OWN].value > 3 / USERS


def test_geos_budget_pays_for_seventeen_fresh_reports_or_twelve_after_failed_tests():
    for test, steps in ((False, 17), (True, 12)):
        budget, paid = geo.Budget(3000), 0
        while not budget.spent():
            budget.pay(test=test and paid > 0, noise=True)
            paid += 1
        assert paid == steps


def test_an_atlas_pays_by_the_day_and_the_paper_by_the_query(monkeypatch):
    monkeypatch.setattr(upkeep, "_country", lambda seed: make_city(seed).places[::10])
    monkeypatch.setattr(upkeep, "WARM_UP_S", 60)
    [atlas], [paper] = (
        upkeep.run(BUILT_IN[name], 3, Settings(k=2), 0, no_tick).upkeep
        for name in ("cohort", "paper")
    )
    assert atlas.query.bytes.value == paper.still.requests.value == 0
    assert paper.query.bytes.value > 0 < atlas.still.requests.value < atlas.driving.requests.value
    assert atlas.failed_queries == atlas.wrong_answers == 0


async def test_without_utpp_one_move_gives_every_user_a_new_rank(autojump_clock):
    setup = Setup(seed=0, charter={"mechanism": "paper", "k": 3, "alpha": 2}, mechanism=FullSort)
    async with simulate(setup) as sim:
        await sim.populate([Point(10 + n / 100, 20) for n in range(12)])
        await trio.sleep(30)
        mover = sim.devices[3]
        for device in sim.devices:
            device.node.mechanism.rank = None
        sorts = mover.node.counters[SORTS]

        mover.node.move(Point(10.0301, 20))
        await mover.node.query(Query(within_m=500))

        assert mover.node.counters[SORTS] == sorts + 1
        assert sorted(device.node.mechanism.rank for device in sim.devices) == list(range(12))
