"""Means and medians with confidence intervals, and the one rule by which they decide a claim."""

from collections.abc import Iterable, Sequence
from typing import TypeAlias, TypeVar

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray
from scipy.special import bdtr, ndtri, stdtrit

CONFIDENCE = 0.95

Samples: TypeAlias = Sequence[float] | NDArray[np.float64]


class Estimate(Struct, frozen=True):
    """A quantity that is never negative, with its interval and the size of its sample."""

    value: float
    low: float
    high: float
    n: int


class Chance(Estimate, frozen=True):
    """An estimate between 0 and 1."""


E = TypeVar("E", bound=Estimate)


def mean_of(samples: Samples) -> Estimate:
    """Return the mean, with Student's interval."""
    return _mean(Estimate, samples)


def share_of(samples: Samples) -> Chance:
    """As `mean_of`, for samples that are themselves shares."""
    return _mean(Chance, samples)


def chance_of(samples: Samples) -> Chance:
    """As `share_of`, but all hits or all misses get the binomial's exact interval, not a point."""
    if (count := len(samples)) and (min(samples) == 1 or max(samples) == 0):
        edge = ((1 - CONFIDENCE) / 2) ** (1 / count)
        low, high = (edge, 1.0) if samples[0] else (0.0, 1 - edge)
        return _rounded(Chance, samples[0], low, high, count)
    return _mean(Chance, samples)


def median_of(samples: Samples) -> Estimate:
    """Return the median, with the interval between two order statistics."""
    if not (count := len(samples)):
        return Estimate(0, 0, 0, 0)
    ordered = np.sort(samples)
    tails = bdtr(np.arange(count), count, 0.5)
    cut = max(0, int((tails < (1 - CONFIDENCE) / 2).sum()) - 1)
    return _rounded(Estimate, float(np.median(ordered)), ordered[cut], ordered[-1 - cut], count)


def auc_of(higher: NDArray[np.float64], lower: NDArray[np.float64]) -> Chance:
    """Return how often one of `higher` beats one of `lower`. Both samples widen the interval."""
    wins = (np.sign(higher[:, None] - lower) + 1) / 2
    variance = sum(np.var(means) / len(means) for means in (wins.mean(axis=0), wins.mean(axis=1)))
    auc, half = wins.mean(), ndtri((1 + CONFIDENCE) / 2) * variance**0.5
    return _rounded(Chance, auc, max(0.0, auc - half), min(1.0, auc + half), len(higher))


def across_seeds(runs: Sequence[E]) -> E:
    """Return the mean of several runs' values, with the interval across them.

    Runs that agree exactly, as at a chance of 1, keep the widest of their own intervals.
    """
    kind, runs = type(runs[0]), [run for run in runs if run.n] or runs[:1]
    if len({run.value for run in runs}) > 1:
        return _mean(kind, [run.value for run in runs])
    low, high = min(run.low for run in runs), max(run.high for run in runs)
    return kind(runs[0].value, low, high, len(runs) if runs[0].n else 0)


def below(lower: Estimate | float, upper: Estimate | float, factor: float = 1.0) -> bool | None:
    """Whether `factor` times `lower` is at most `upper`. None unless the whole intervals agree."""
    if any(isinstance(each, Estimate) and each.n < 2 for each in (lower, upper)):
        return None  # One sample has no interval.
    (least, most), (floor, ceiling) = _interval(lower), _interval(upper)
    if factor * most <= floor:
        return True
    return False if factor * least > ceiling else None


def all_of(verdicts: Iterable[bool | None]) -> bool | None:
    found = set(verdicts)
    return False if False in found else None if None in found else True


def _interval(quantity: Estimate | float) -> tuple[float, float]:
    return (quantity.low, quantity.high) if isinstance(quantity, Estimate) else (quantity, quantity)


def _mean(kind: type[E], samples: Samples) -> E:
    count, mean, half = len(samples), float(np.mean(samples)) if len(samples) else 0.0, 0.0
    if count > 1:
        half = stdtrit(count - 1, (1 + CONFIDENCE) / 2) * np.std(samples, ddof=1) / count**0.5
    high = min(1.0, mean + half) if kind is Chance else mean + half
    return _rounded(kind, mean, max(0.0, mean - half), high, count)


def _rounded(kind: type[E], value: float, low: float, high: float, count: int) -> E:
    return kind(round(float(value), 5), round(float(low), 5), round(float(high), 5), count)
