import numpy as np
import pytest

from kdpnode.lab.claims import judge
from kdpnode.lab.estimates import Chance, Estimate, auc_of, below, chance_of, mean_of, median_of
from kdpnode.lab.results import Exposure, Home, Results, RingCounts, Shifts
from kdpnode.lab.runs.pooling import pooled
from kdpnode.lab.settings import Settings


def test_intervals():
    mean = mean_of([1, 2, 3, 4, 5])
    assert (mean.low, mean.value, mean.high) == pytest.approx((1.0368, 3, 4.9632), abs=1e-4)
    assert chance_of([1] * 50).low == pytest.approx(0.9289, abs=1e-4)
    assert chance_of([0] * 50).high == pytest.approx(0.0711, abs=1e-4)
    median = median_of(range(1, 101))
    assert (median.low, median.high) == (40, 61)
    assert below(mean_of([1]), 2) is None
    auc = auc_of(np.ones(40), np.array([0.0] * 4 + [1.0] * 36))  # Only the outsiders vary.
    assert (auc.low, auc.value, auc.high) == pytest.approx((0.5035, 0.55, 0.5965), abs=1e-4)


def verdicts(hours=48, **findings):
    facts = {
        "version": "",
        "data": "",
        "credit": "",
        "notes": [],
        "users": 100,
        "seeds": [0],
        "swept": [],
    }
    results = Results(**facts, hours=hours, settings=Settings(), **findings)
    return [claim.verdict for claim in judge(results)]


def test_a_target_is_met_only_by_its_whole_interval():
    errors = [Estimate(middle, middle - 150, middle + 150, 50) for middle in (1200, 1100, 800)]
    homes = [
        Home(habit="", best="", within_r=chance_of([]), error_m=each, told_m=each)
        for each in errors
    ]
    assert verdicts(homes=homes) == ["holds", "undecided", "fails"]


def test_a_short_run_does_not_rule():
    blind = Chance(0.01, 0.01, 0.01, 50)
    exposure = Exposure(
        variant="default", habit="", attacker="", chance=blind, last_chance=blind, blind=blind
    )
    counts = {"queries": 1, "failed_queries": 0, "first_failure": "", "wrong_answers": 0}
    shifts = Shifts(fewest_online=100, most_online=100, exposures=[exposure], **counts)
    assert verdicts(48, shifts=shifts) + verdicts(47, shifts=shifts) == ["holds", "too short"]


def test_seeds_are_pooled_with_the_interval_across_them():
    runs = [[Chance(value, 0, 1, 50), RingCounts(moves=2), None] for value in (0.8, 0.9, 1.0)]
    runs[0][2] = Chance(1, 1, 1, 1)
    chance, counts, partial = pooled(runs)
    assert (chance.low, chance.value, chance.high) == pytest.approx((0.6516, 0.9, 1), abs=1e-4)
    assert (chance.n, counts.moves, partial) == (3, 6, None)
