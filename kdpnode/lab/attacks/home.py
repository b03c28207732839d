"""Estimate a home from a month of anchors, and from how long each was shown at night.

Anchors are rows of metres east and north, in units of the privacy radius.
"""

from collections.abc import Callable
from functools import partial

import numpy as np

from kdpnode.lab.system import Floats


def _by_night(spots: Floats, nights_s: Floats, power: float) -> Floats:
    """Average the anchors shown at night, weighted by a power of their time."""
    weights = np.where(nights_s > 0, nights_s**power, 0)
    return np.asarray(np.average(spots, axis=0, weights=weights))


def _nearby(spots: Floats, nights_s: Floats, width: float) -> Floats:
    """Average all anchors, weighted by their nearness to those of the night."""
    start = _by_night(spots, nights_s, 0.25)
    weights = np.exp(-((spots - start) ** 2).sum(axis=1) / (2 * width**2)) + 1e-12
    return np.asarray(np.average(spots, axis=0, weights=weights))


def _halfway(spots: Floats, nights_s: Floats) -> Floats:
    return (_by_night(spots, nights_s, 0.25) + _nearby(spots, nights_s, 2)) / 2


def _crossroads(spots: Floats, nights_s: Floats) -> Floats:
    """Knowing that one road leaves east and one north, fit each, and take where they cross."""
    guess = _by_night(spots, nights_s, 0.25)
    for _ in range(3):
        off = spots - guess
        # The road to the north fixes the east coordinate, and the other way round.
        on_road = (np.abs(off) < 3) & (off[:, ::-1] > np.abs(off)) & (off[:, ::-1] < 8.5)
        on_road |= (nights_s > 0)[:, None]
        guess = (spots * on_road).sum(axis=0) / on_road.sum(axis=0)
    return guess


ESTIMATORS: dict[str, Callable[[Floats, Floats], Floats]] = {
    "longest at night": partial(_by_night, power=16),
    "mean of the night, by time": partial(_by_night, power=1),
    "mean of the night, by the fourth root of time": partial(_by_night, power=0.25),
    "mean of the night": partial(_by_night, power=0),
    **{f"mean within {width:g} r": partial(_nearby, width=width) for width in (1.5, 3, 6)},
    "night and nearby, halfway": _halfway,
    "mean of all": partial(_nearby, width=1e9),
    "where two known roads cross": _crossroads,
}
