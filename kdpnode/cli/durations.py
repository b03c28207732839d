"""Durations as people type and read them."""

import re

from kdpnode.errors import BadInput

_UNITS = {
    604_800: ("w", "week", "weeks"),
    86_400: ("d", "day", "days"),
    3600: ("h", "hr", "hrs", "hour", "hours"),
    60: ("min", "m", "mins", "minute", "minutes"),
    1: ("s", "sec", "secs", "second", "seconds"),
}
_SECONDS_IN = {name: seconds for seconds, names in _UNITS.items() for name in names}
_PART = r"([0-9]{1,12}(?:\.[0-9]{1,9})?) ?([a-z]+)"


def parse_duration_s(text: str) -> float:
    """Read a duration such as `90s`, `1.5h` or `1h30m`. A bare number is seconds."""
    text = text.strip().lower()
    if re.fullmatch(r"[0-9.]+", text):
        text += "s"
    parts = re.findall(_PART, text) if re.fullmatch(f"(?:{_PART} ?){{1,5}}", text) else []
    if not parts or any(unit not in _SECONDS_IN for _, unit in parts):
        raise BadInput("a duration is a number with s, min, h, d or w, such as 30min or 1d")
    return sum(float(number) * _SECONDS_IN[unit] for number, unit in parts)


def format_duration(seconds: float) -> str:
    """Write a duration exactly, in a form that `parse_duration_s` reads."""
    unit = next((size for size in _UNITS if seconds >= size and seconds % size == 0), 1)
    return f"{seconds / unit:.12g}{_UNITS[unit][0]}"
