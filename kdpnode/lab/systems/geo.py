"""Geo-indistinguishability with the predictive mechanism.

After Chatzikokolakis, Palamidessi and Stronati (2014): a noisy test asks whether the last report
is still near enough, and only if it is not is new noise paid for. The budget manager is the one
with a fixed utility. When the budget cannot pay for another step, the device forgets its last
report and starts a new budget: it is still answered, and the guarantee no longer spans the series.
"""

from collections.abc import Sequence
from math import log, tau
from typing import ClassVar

import numpy as np

from kdpnode.errors import BadInput
from kdpnode.geometry.noise import KEPT_SHARE, radius_quantile
from kdpnode.geometry.sphere import Point, distance_m, travel
from kdpnode.lab.settings import Settings
from kdpnode.lab.system import Facts, Floats, Sighting, System
from kdpnode.privacy.mechanism import MechanismContext
from kdpnode.privacy.paper import Paper
from kdpnode.privacy.search import Group
from kdpnode.wire.queries import NoisePoint

C_NOISE = 3.8897  # Nine in ten planar-Laplace draws are within this over ε.
C_TEST = log(5)  # The same for the test's one-sided Laplace noise.
GAMMA = 0.8  # The test's noise, as a share of its threshold.
ETA = 0.5  # How much better than its worst case a reused report is taken to be.
BUDGET_PER_M = log(10) / 100

BUDGETS_SPENT = "geo_budgets_spent_total"


class Budget:
    """Every ε is per metre."""

    def __init__(self, accuracy_m: float) -> None:
        self.noise_epsilon = C_NOISE / accuracy_m
        self.test_epsilon = ETA * C_TEST / accuracy_m * (1 + 1 / GAMMA)
        self.threshold_m = C_TEST / (GAMMA * self.test_epsilon)
        self._left = BUDGET_PER_M

    def pay(self, *, test: bool, noise: bool) -> None:
        self._left -= test * self.test_epsilon + noise * self.noise_epsilon

    def spent(self) -> bool:
        return self._left < self.test_epsilon + self.noise_epsilon

    def margin_m(self) -> float:
        """How far a report can be from the position. Both noises are cut off, for exact answers."""
        reused_m = self.threshold_m - log(2 * (1 - KEPT_SHARE)) / self.test_epsilon
        return max(reused_m, radius_quantile(KEPT_SHARE, 1 / self.noise_epsilon))


class Predictive(Paper):
    def __init__(self, context: MechanismContext, accuracy_m: float) -> None:
        super().__init__(context)
        self._accuracy_m = accuracy_m
        self._budget = Budget(accuracy_m)
        self._report: Point | None = None

    async def group(self, position: Point) -> Group:
        if self._budget.spent():
            self.context.counters[BUDGETS_SPENT] += 1
            self._budget, self._report = Budget(self._accuracy_m), None
        budget, random, last = self._budget, self.context.random, self._report
        blur_m = random.expovariate(budget.test_epsilon) * random.choice((-1, 1))
        if last and distance_m(position, last) <= min(
            budget.threshold_m + blur_m, budget.margin_m()
        ):
            report = last
        else:
            length_m = radius_quantile(random.random() * KEPT_SHARE, 1 / budget.noise_epsilon)
            report = travel(position, tau * random.random(), length_m)
        budget.pay(test=last is not None, noise=report is not last)
        self._report = report
        return (NoisePoint(report, budget.margin_m(), None),)


class Geo(System):
    """The attacker uses the exact likelihood: of the test's result, and of any new report."""

    name, shares_ring = "geo", True
    # The error that nine in ten reports stay under. More makes a budget last longer.
    parameters: ClassVar = {"accuracy_m": 3000.0}

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        self._accuracy_m = self.settings.parameters["accuracy_m"]
        if not 200 <= self._accuracy_m <= 50_000:
            raise BadInput("accuracy_m must be between 200 and 50000")

    def mechanism(self, context: MechanismContext) -> Predictive:
        return Predictive(context, self._accuracy_m)

    def weigh(self, facts: Facts, seen: Sighting, earlier: Sequence[Sighting]) -> Floats:
        budget, last = self._replay(earlier)
        report, weights = seen.probes[0].centre, np.zeros(len(facts.ids))
        if last:
            slack = (budget.threshold_m - facts.positions.distances_m(last)) * budget.test_epsilon
            weights += _log_laplace_cdf(slack if report == last else -slack)
        if report != last:
            weights -= budget.noise_epsilon * facts.positions.distances_m(report)
        return weights

    def _replay(self, earlier: Sequence[Sighting]) -> tuple[Budget, Point | None]:
        """What was spent follows from the reports, so the attacker knows when a budget ends."""
        budget, last = Budget(self._accuracy_m), None
        for sighting in earlier:
            report = sighting.probes[0].centre
            budget.pay(test=last is not None, noise=report != last)
            last = report
            if budget.spent():
                budget, last = Budget(self._accuracy_m), None
        return budget, last


def _log_laplace_cdf(x: Floats) -> Floats:
    return np.where(x < 0, x - log(2), np.log1p(-np.exp(-np.abs(x)) / 2))
