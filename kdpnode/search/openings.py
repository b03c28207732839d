"""Which of a pool's places are open at some time."""

from datetime import datetime
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from kdpnode.geometry.vectors import Indices, degrees_of
from kdpnode.search.hours import Opening, Schedule, opening, schedule_of
from kdpnode.search.pool import Pool
from kdpnode.tiles.values import text_of

CLOSED, OPEN, UNKNOWN = 0, 1, 2


class _Schedules(NamedTuple):
    distinct: list[Schedule]
    numbers: NDArray[np.int16]  # For each match, its place in `distinct`, or -1.


def states(pool: Pool, when: datetime) -> NDArray[np.int8]:
    """Return CLOSED, OPEN or UNKNOWN for each place."""
    found = [np.empty(0, np.int8)]
    for number, source in enumerate(pool.sources):
        key = source.digest, pool.selector, "states"
        known = pool.cache.results.get(key)
        if known is None or known[0] != when:
            pool.cache.allow_slow_work()
            schedules = _schedules(pool, number)
            openings = [opening(schedule, when) for schedule in schedules.distinct]
            table = [UNKNOWN if each is None else each.is_open for each in openings]
            known = when, np.array([*table, UNKNOWN], np.int8)[schedules.numbers]
            pool.cache.results.put(key, known, len(schedules.numbers))
        found.append(known[1])
    return np.concatenate(found)


def openings(pool: Pool, places: Indices, when: datetime) -> list[Opening | None]:
    if len(places) > 50:
        pool.cache.allow_slow_work()
    sources, offsets = pool.locate(places)
    tables = {source: _schedules(pool, source) for source in set(sources)}
    return [
        None if number < 0 else opening(tables[source].distinct[number], when)
        for source, offset in zip(sources, offsets, strict=True)
        for number in [tables[source].numbers.item(offset)]
    ]


def _schedules(pool: Pool, source: int) -> _Schedules:
    digest, matches = pool.sources[source].digest, pool.matches[source]
    key = digest, pool.selector, "schedules"
    found: _Schedules | None = pool.cache.results.get(key)
    if found is None:
        pool.cache.allow_slow_work()
        texts: dict[int, str | None] = {}
        for value, rows in pool.cache.columns(digest).properties.entries("opening_hours"):
            # An array of hours is in some other format.
            texts |= {row: None if row in texts else text_of(value) for row in rows.tolist()}
        distinct: dict[Schedule, int] = {}
        lons, lats = degrees_of(matches.discs)
        numbers = [
            distinct.setdefault(schedule_of(text, lon, lat), len(distinct)) if text else -1
            for row, lon, lat in zip(
                matches.rows.tolist(), lons.tolist(), lats.tolist(), strict=True
            )
            for text in [texts.get(row)]
        ]
        found = _Schedules(list(distinct), np.array(numbers, np.int16))
        pool.cache.results.put(key, found, 2 * len(numbers) + 200 * len(distinct))
    return found
