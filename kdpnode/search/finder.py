"""Find the matching places round an origin, among whichever tiles are held."""

from datetime import datetime
from math import inf
from typing import NamedTuple

import numpy as np

from kdpnode.geometry.vectors import Floats
from kdpnode.search import openings
from kdpnode.search.cache import PartCache
from kdpnode.search.coverage import Coverage
from kdpnode.search.origins import Origin
from kdpnode.search.pool import Pool
from kdpnode.search.ranking import Ranked, within
from kdpnode.search.selector import Selector

_FIRST_STEP_M = 1000


class Finding(NamedTuple):
    pool: Pool
    ranked: Ranked
    searched_m: float  # No other match in the tiles held is this close.


class Finder(NamedTuple):
    coverage: Coverage
    cache: PartCache
    origin: Origin
    selector: Selector
    open_at: datetime | None = None

    def all_within(self, radius_m: float, numbers: list[int] | None = None) -> Finding:
        """`numbers` are the tiles within the radius, if the caller has them already."""
        if numbers is None:
            numbers = self.origin.tiles_within(self.coverage, radius_m)
        pool, centres_m = self._measured(numbers, radius_m)
        return Finding(pool, within(pool, self.origin, centres_m, radius_m), radius_m)

    def nearest(self, count: int, limit_m: float) -> Finding:
        """Widen the search until the tiles that it has opened hold enough places close enough."""
        radius_m, wanted, opened = 0.0, count, None
        while True:
            numbers = self.origin.tiles_within(self.coverage, radius_m)
            if numbers != opened:
                opened = numbers
                pool, centres_m = self._measured(numbers, limit_m)
                most_m = centres_m + pool.discs[3] if pool.has_shapes else centres_m.copy()
                most_m.sort()
            enough_m = min(most_m.item(wanted - 1), limit_m) if wanted <= len(most_m) else limit_m
            if enough_m > radius_m:
                radius_m = min(enough_m, max(3 * radius_m, _FIRST_STEP_M))
                continue
            places, lengths_m = within(pool, self.origin, centres_m, enough_m)
            if len(places) >= count:
                searched_m = min(lengths_m.item(count - 1), limit_m)
                return Finding(pool, Ranked(places[:count], lengths_m[:count]), searched_m)
            if enough_m == limit_m:
                return Finding(pool, Ranked(places, lengths_m), limit_m)
            wanted *= 2  # Some were copies of others.

    def hours_unknown(self, finding: Finding) -> int | None:
        """Count the places that would be in the answer, were they known to be open."""
        if self.open_at is None:
            return None
        pool, radius_m = finding.pool, finding.searched_m
        unknown = (openings.states(pool, self.open_at) == openings.UNKNOWN).nonzero()[0]
        centres_m = np.full(pool.discs.shape[1], inf)
        centres_m[unknown] = self.origin.to_centres_m(pool.discs[:, unknown], radius_m)
        return len(within(pool, self.origin, centres_m, radius_m).places)

    def _measured(self, numbers: list[int], radius_m: float) -> tuple[Pool, Floats]:
        pool = Pool(self.coverage.numbered(numbers), self.selector, self.cache)
        centres_m = self.origin.to_centres_m(pool.discs, radius_m)
        if self.open_at is not None:
            centres_m[openings.states(pool, self.open_at) != openings.OPEN] = inf
        return pool, centres_m
