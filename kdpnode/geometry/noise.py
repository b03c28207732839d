"""Planar-Laplace noise (Andrés et al., 2013), laid on the sphere in ground metres.

The angle is uniform and the radius is Gamma(2, 1/ε), cut off at its 99.9% quantile so that a
search round the noised point can be sure to cover the true one.
"""

from cmath import phase, rect
from math import expm1, log, log1p, sqrt, tau
from typing import TypeAlias

from kdpnode.geometry.sphere import Point, travel

KEPT_SHARE = 0.999

Draw: TypeAlias = tuple[float, float]  # Two uniform numbers, for the angle and for the radius.


def scale_m(privacy_radius_m: float) -> float:
    """Return 1/ε: two points this radius apart give any result with odds within 4 to 1."""
    return privacy_radius_m / log(4)


def radius_quantile(share: float, scale: float) -> float:
    """Invert the radius's distribution, 1 − (1 + x)e^−x with x = radius / scale."""
    goal = -log1p(-share)
    if goal < 1e-12:
        return scale * sqrt(2 * goal)
    # Newton's method on x − ln(1 + x), which is convex, from a start above the root.
    x = goal + sqrt(2 * goal)
    for _ in range(8):
        x -= (x - log1p(x) - goal) * (1 + x) / x
    return scale * x


def cutoff_m(privacy_radius_m: float) -> float:
    return radius_quantile(KEPT_SHARE, scale_m(privacy_radius_m))


def noised(point: Point, privacy_radius_m: float, turn: float, share: float) -> Point:
    """Move `point` by the draw that two uniform numbers in [0, 1) select."""
    length_m = radius_quantile(share * KEPT_SHARE, scale_m(privacy_radius_m))
    return travel(point, tau * turn, length_m)


def blended(own: Draw, common: Draw, common_share: float) -> Draw:
    """Return a draw that leans towards `common`, and by itself is as uniform as either.

    This is a Gaussian copula. Box–Muller makes each draw a standard normal vector, their weighted
    sum is one again, and the inverse of Box–Muller turns that back.
    """
    vector = sqrt(1 - common_share) * _normal(*own) + sqrt(common_share) * _normal(*common)
    return phase(vector) / tau % 1, -expm1(-(abs(vector) ** 2) / 2)


def _normal(turn: float, share: float) -> complex:
    return rect(sqrt(-2 * log1p(-share)), tau * turn)
