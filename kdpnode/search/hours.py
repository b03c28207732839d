"""Say whether a place is open, by OpenStreetMap's `opening_hours` in the place's own time zone.

The libraries take 16 MB, so they are imported when a search first meets a place with hours.
"""

import re
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from functools import cache, lru_cache
from threading import Lock
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from opening_hours import OpeningHours
    from timezonefinder import TimezoneFinder

HORIZON = timedelta(days=7)  # How far ahead the next opening or closing is looked for.
MAX_HOURS_LENGTH = 1000

_SUN = re.compile("sunrise|sunset|dawn|dusk")
_OPEN_END = re.compile(r"(:\d\d|sunrise|sunset|dawn|dusk|\))\+")
_finder_lock = Lock()  # Threads may not share a finder.


class Schedule(NamedTuple):
    text: str
    zone: str
    sun_at: tuple[float, float] | None  # Latitude and longitude, if the hours follow the sun.


class Opening(NamedTuple):
    is_open: bool
    changes_at: str | None  # ISO 8601, in the place's time.


def schedule_of(text: str, lon: float, lat: float) -> Schedule:
    with _finder_lock:
        zone = _finder().timezone_at(lng=lon, lat=lat) or ""
    return Schedule(text, zone, (round(lat, 1), round(lon, 1)) if _SUN.search(text) else None)


def minute_of(now: float) -> datetime:
    return datetime.fromtimestamp(now // 60 * 60, UTC)


@lru_cache(maxsize=8192)
def opening(schedule: Schedule, when: datetime) -> Opening | None:
    """Return None if it cannot be told. A time without an offset is the place's own."""
    hours = _parsed(schedule)
    if hours is None:
        return None
    from zoneinfo import ZoneInfo

    from opening_hours import State

    zone = ZoneInfo(schedule.zone)
    when = when.astimezone(zone) if when.tzinfo else when.replace(tzinfo=zone)
    when = when.astimezone(UTC).astimezone(zone)  # The clocks may have skipped it.
    current = None
    try:
        for start, _, state, comment in hours.intervals(when, when + HORIZON):
            # By the format's rules, a comment such as "by appointment" leaves the state unknown.
            unsure = state == State.UNKNOWN or (state == State.OPEN and _is_bare(comment, schedule))
            unsure = unsure or (state == State.CLOSED and "||" in schedule.text)
            is_open = None if unsure else state == State.OPEN
            if current is None:
                if is_open is None:
                    return None
                current = is_open
            elif is_open != current:
                sure = current or is_open
                return Opening(current, start.isoformat(timespec="minutes") if sure else None)
    except BaseException as error:
        if (
            type(error).__name__ != "PanicException"
        ):  # A Rust library's failure has no importable type.
            raise
        return None
    return None if current is None else Opening(current, None)


def _is_bare(comment: str, schedule: Schedule) -> bool:
    return bool(comment) and f'open "{comment}"' not in schedule.text


@lru_cache(maxsize=2048)
def _parsed(schedule: Schedule) -> "OpeningHours | None":
    from zoneinfo import ZoneInfo

    from opening_hours import OpeningHours

    # The library takes an open end, as in "18:00+", for midnight.
    if len(schedule.text) > MAX_HOURS_LENGTH or _OPEN_END.search(schedule.text):
        return None
    # The country gives the public holidays. The library's own map of countries takes 100 MB.
    for country in _countries().get(schedule.zone), None:
        with suppress(Exception):  # Its errors for bad hours and countries have no other base.
            return OpeningHours(
                schedule.text.strip("; "),
                timezone=ZoneInfo(schedule.zone),
                country=country,
                coords=schedule.sun_at,
                auto_country=False,
                max_interval_days=HORIZON.days + 1,
            )
    return None


@cache
def _finder() -> "TimezoneFinder":
    from timezonefinder import TimezoneFinder

    return TimezoneFinder()


@cache
def _countries() -> dict[str, str]:
    """Return each time zone's country."""
    from importlib.resources import files

    lines = files("tzdata.zoneinfo").joinpath("zone.tab").read_text("utf-8").splitlines()
    rows = (line.split("\t") for line in lines if not line.startswith("#"))
    return {zone: country for country, _, zone, *_ in rows}
