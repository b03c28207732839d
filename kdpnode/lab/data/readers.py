"""Read T-Drive, GeoLife and CSV tracks. A user's files are read only once the user is drawn."""

import filecmp
import os
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta, timezone
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from kdpnode.errors import BadInput
from kdpnode.files.reading import read_text
from kdpnode.files.tracks import Track, read_tracks
from kdpnode.geometry.sphere import Box
from kdpnode.lab.data.hourly import DAY_S, HOUR_S, WEEK_HOURS

# The municipality. Outside it lie long trips, and faults such as 0,0 and a latitude of 400.
BEIJING = Box(west=115.4, south=39.4, east=117.6, north=41.1)
BEIJING_TIME = timezone(timedelta(hours=8))
TDRIVE_START = datetime(2008, 2, 3, tzinfo=BEIJING_TIME)
TDRIVE_HOURS = 137  # The logs stop in the late afternoon of 8 February.

_WEEK_S = WEEK_HOURS * HOUR_S
_A_MONDAY_S = datetime(2007, 1, 1, tzinfo=BEIJING_TIME).timestamp()
_WEEKDAYS = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")
_PLT_DAY_OF_1970 = 25_569  # A .plt file counts days from 30 December 1899.


@dataclass(frozen=True, kw_only=True)
class Dataset:
    """The users that can be drawn, and how to get each one's track."""

    name: str
    credit: str
    window: str  # In words, for the notes.
    starts_s: dict[str, float]  # When hour 0 begins for each user.
    track_of: Callable[[str], Track]
    dropped: Counter[str] = field(default_factory=Counter)  # Grows as tracks are read.


def open_csv(path: Path, hours: int) -> Dataset:
    tracks = read_tracks(path)
    active = np.sort(np.concatenate([np.unique(t.times_s // HOUR_S) for t in tracks.values()]))
    in_window = np.searchsorted(active, active + hours) - np.arange(len(active))
    start_s = float(active[in_window.argmax()]) * HOUR_S
    start = datetime(1970, 1, 1) + timedelta(seconds=start_s)
    return Dataset(
        name=path.name,
        credit=f"Tracks from {path.name}.",
        window=f"the file's busiest {hours} hours, from {start:%Y-%m-%d %H:%M} UTC",
        starts_s=dict.fromkeys(tracks, start_s),
        track_of=tracks.__getitem__,
    )


def open_tdrive(folder: Path, hours: int) -> Dataset:
    if hours > TDRIVE_HOURS:
        raise BadInput(f"T-Drive covers only {TDRIVE_HOURS} hours from 3 February 2008")
    files = {path.stem: path for path in _find(folder, r"\d+\.txt", "T-Drive", "1234.txt")}
    dropped: Counter[str] = Counter()
    return Dataset(
        name="T-Drive",
        credit="T-Drive taxi trajectories, Microsoft Research (Yuan, Zheng and others).",
        window=f"the {hours} hours from midnight on 3 February 2008, Beijing time",
        starts_s=dict.fromkeys(files, TDRIVE_START.timestamp()),
        track_of=lambda taxi: _read_track([files[taxi]], _parse_taxi_log, dropped),
        dropped=dropped,
    )


def open_geolife(folder: Path, hours: int) -> Dataset:
    """Make each week of each person a user, all starting on the same day of the week."""
    if hours * HOUR_S > _WEEK_S:
        raise BadInput("a GeoLife user is one week of one person, so it has at most 168 hours")
    dropped: Counter[str] = Counter()
    trips = _geolife_trips(folder, dropped)
    choices = [_user_weeks(trips, weekday, hours) for weekday in range(7)]
    weekday = max(range(7), key=lambda day: len(choices[day]))
    weeks = choices[weekday]
    return Dataset(
        name="GeoLife",
        credit="GeoLife GPS trajectories, Microsoft Research (Zheng, Xie, Ma and others).",
        window=(
            f"the {hours} hours from the start of {_WEEKDAYS[weekday]}, Beijing time, which is "
            "when most record a trip; each week of each person counts as a user"
        ),
        starts_s={user: start_s for user, (start_s, _) in weeks.items()},
        track_of=lambda user: _read_track(weeks[user][1], _parse_plt, dropped),
        dropped=dropped,
    )


def _geolife_trips(folder: Path, dropped: Counter[str]) -> list[tuple[str, float, Path]]:
    """List (person, start, file) in order. A file is named after its start, in GMT."""
    trips = []
    same_size: defaultdict[int, list[Path]] = defaultdict(list)
    for path in _find(folder, r"\d{14}\.plt", "GeoLife", "000/Trajectory/20081023025304.plt"):
        # A trip filed under two people would make twins whom no attacker can tell apart.
        others = same_size[path.stat().st_size]
        if any(filecmp.cmp(path, other, shallow=False) for other in others):
            dropped["files that repeat another"] += 1
            continue
        others.append(path)
        person = path.parent.parent if path.parent.name.lower() == "trajectory" else path.parent
        try:
            start = datetime.strptime(path.stem, "%Y%m%d%H%M%S").replace(tzinfo=UTC)
        except ValueError:
            raise BadInput(f"{path} is not named after a date and time") from None
        trips.append((person.name, start.timestamp(), path))
    return sorted(trips)


def _user_weeks(
    trips: list[tuple[str, float, Path]], weekday: int, hours: int
) -> dict[str, tuple[float, list[Path]]]:
    weeks: dict[str, tuple[float, list[Path]]] = {}
    for n, (person, trip_s, path) in enumerate(trips):
        start_s = trip_s - (trip_s - _A_MONDAY_S - weekday * DAY_S) % _WEEK_S
        if trip_s >= start_s + hours * HOUR_S:
            continue
        user = f"{person}@{datetime.fromtimestamp(start_s, BEIJING_TIME).date()}"
        if user not in weeks:
            # The trip before says where the user starts, and may run on into the window.
            before = trips[max(n - 1, 0) : n]
            recent = [file for who, s, file in before if who == person and s > start_s - _WEEK_S]
            weeks[user] = start_s, recent
        weeks[user][1].append(path)
    return weeks


def _find(folder: Path, pattern: str, name: str, example: str) -> list[Path]:
    if not folder.is_dir():
        raise BadInput(f"{folder} is not a folder; unpack {name} and name the folder it is in")
    if found := sorted(_walk(folder, pattern)):
        return found
    raise BadInput(f"{folder} holds no {name} files, such as {example}; unpack any archives in it")


def _walk(folder: Path, pattern: str) -> Iterator[Path]:
    for parent, _, names in os.walk(folder):
        yield from (Path(parent, n) for n in names if re.fullmatch(pattern, n, re.IGNORECASE))


def _read_track(
    paths: Sequence[Path],
    parse: Callable[[list[str]], NDArray[np.float64]],
    dropped: Counter[str],
) -> Track:
    parts = [np.empty((0, 3))]
    for path in paths:
        text = read_text(path) if path.stat().st_size else ""
        # Headers and blank lines aside, every row of both sets has a time of day.
        if not (rows := [line for line in text.splitlines() if ":" in line]):
            dropped["empty files"] += 1
            continue
        try:
            parts.append(parse(rows))
        except ValueError:
            raise BadInput(f"{path} has a row that is not in the data set's format") from None
    fixes = np.concatenate(parts)
    lats, lons = fixes[:, 1], fixes[:, 2]
    inside = (lats >= BEIJING.south) & (lats <= BEIJING.north)
    inside &= (lons >= BEIJING.west) & (lons <= BEIJING.east)
    track = Track.of(fixes[inside])
    dropped["fixes outside Beijing"] += int((~inside).sum())
    dropped["fixes that repeat a time"] += int(inside.sum()) - len(track.times_s)
    return track


def _parse_taxi_log(rows: list[str]) -> NDArray[np.float64]:
    """`id,time,lon,lat`, in Beijing time."""
    columns = [("time", "datetime64[s]"), ("lat", "f8"), ("lon", "f8")]
    table = np.loadtxt(rows, delimiter=",", usecols=(1, 3, 2), dtype=columns, ndmin=1)
    times_s = table["time"].astype(np.int64) - BEIJING_TIME.utcoffset(None).total_seconds()
    return np.column_stack([times_s, table["lat"], table["lon"]])


def _parse_plt(rows: list[str]) -> NDArray[np.float64]:
    """`lat,lon,0,feet,days,date,time`, in GMT."""
    fixes = np.loadtxt(rows, delimiter=",", usecols=(4, 0, 1), ndmin=2)
    fixes[:, 0] = np.round((fixes[:, 0] - _PLT_DAY_OF_1970) * DAY_S)
    return fixes
