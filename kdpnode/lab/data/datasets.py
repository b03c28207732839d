"""Draw the lab's users from a data set, and say where each is, hour by hour."""

from dataclasses import dataclass, field
from pathlib import Path
from random import Random

import numpy as np
from numpy.typing import NDArray

from kdpnode.errors import BadInput
from kdpnode.geometry.sphere import Point
from kdpnode.lab.data.hourly import WEEK_HOURS, Hours, by_hour, hours_online, while_online
from kdpnode.lab.data.readers import Dataset, open_csv, open_geolife, open_tdrive
from kdpnode.lab.data.synthetic import open_synthetic

MAX_USER_HOURS = 20_000_000

_PACKED = "Each plays its hours with a fix in order, and starts over when they run out."
_OPENERS = {"tdrive": open_tdrive, "geolife": open_geolife, "csv": open_csv}


@dataclass(frozen=True, eq=False, kw_only=True)
class Population:
    """Users in random order. Every array is shaped (hours, users)."""

    name: str
    credit: str
    users: list[str] = field(repr=False)
    # At the end of the hour: the last fix so far, or the first if there is none yet.
    lats: NDArray[np.float64] = field(repr=False)
    lons: NDArray[np.float64] = field(repr=False)
    online: NDArray[np.bool_] = field(repr=False)  # It has a real fix in the hour.
    arrived: NDArray[np.bool_] = field(repr=False)  # It came to rest somewhere new in the hour.
    notes: list[str]  # How the users were chosen, and what was dropped.

    def at(self, hour: int, user: int) -> Point:
        return Point(float(self.lats[hour, user]), float(self.lons[hour, user]))


def load(spec: str, *, users: int, hours: int, seed: int, always_on: bool = False) -> Population:
    """Load `synthetic`, `tdrive:DIR`, `geolife:DIR` or `csv:FILE`.

    `always_on` prefers users with a fix in every hour, then those with the most such hours.
    Otherwise any user with a fix in the window is as likely as another. No GeoLife user comes
    near that, so there it plays only the hours of the week in which the user has a fix.
    """
    if users < 1 or hours < 1:
        raise BadInput("the lab needs at least one user and one hour")
    if users * hours > MAX_USER_HOURS:
        raise BadInput(f"users × hours may be at most {MAX_USER_HOURS:,}")
    kind, _, location = spec.partition(":")
    packed = always_on and kind.lower() == "geolife"
    window = max(hours, WEEK_HOURS) if packed else hours
    if spec.lower() == "synthetic":
        dataset = open_synthetic(users, hours, seed, always_on=always_on)
    elif kind.lower() in _OPENERS and location:
        dataset = _OPENERS[kind.lower()](Path(location).expanduser(), window)
    else:
        raise BadInput(f"unknown data {spec!r}; use synthetic, tdrive:DIR, geolife:DIR or csv:FILE")

    chosen = _draw(dataset, users, window, Random(seed), always_on=always_on)
    recorded = np.array([columns.online for columns in chosen.values()])
    if packed:
        chosen = {user: while_online(columns, hours) for user, columns in chosen.items()}
    lats, lons, online, arrived = map(np.column_stack, zip(*chosen.values(), strict=True))
    how = "preferring those with a fix in most hours" if always_on else "with their own shifts"
    dropped = [f"{what} ({count:,})" for what, count in sorted(dataset.dropped.items()) if count]
    return Population(
        name=dataset.name,
        credit=dataset.credit,
        users=list(chosen),
        lats=lats,
        lons=lons,
        online=online,
        arrived=arrived,
        notes=[
            f"The window is {dataset.window}.",
            f"{users:,} of {len(dataset.starts_s):,} users were drawn with seed {seed}, {how}.",
            f"{recorded.all(axis=1).sum():,} of them have a fix in every hour, "
            f"and {recorded.mean():.0%} are online in an average hour.",
            *([_PACKED] if packed else []),
            f"Dropped from what was read: {', '.join(dropped) or 'nothing'}.",
        ],
    )


def _draw(
    dataset: Dataset, users: int, hours: int, rng: Random, *, always_on: bool
) -> dict[str, Hours]:
    """Read users in random order until enough suit, and make up any shortfall with the best."""
    wanted_hours = hours if always_on else 1
    usable: dict[str, Hours] = {}
    suitable = 0
    for user in rng.sample(sorted(dataset.starts_s), len(dataset.starts_s)):
        track, start_s = dataset.track_of(user), dataset.starts_s[user]
        online_hours = int(hours_online(track, start_s, hours).sum())
        if not online_hours:
            dataset.dropped["users with no fix in the window"] += 1
            continue
        usable[user] = by_hour(track, start_s, hours)
        suitable += online_hours >= wanted_hours
        if suitable == users:
            break
    if len(usable) < users:
        raise BadInput(
            f"{dataset.name} has only {len(usable):,} users with a fix in the window "
            f"({dataset.window}), and {users:,} were asked for; ask for fewer"
        )
    best = set(sorted(usable, key=lambda user: -usable[user].online.sum())[:users])
    return {user: columns for user, columns in usable.items() if user in best}
