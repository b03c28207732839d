"""Print results: tables for people, JSON for scripts, and other people's text as text."""

import os
import re
import sys
import unicodedata
from collections.abc import Iterable, Sequence

import click
import msgspec

json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON, for scripts.")

# What JSON leaves unescaped and a terminal obeys: DEL, C1 controls, line breaks, bidi controls.
_ACTIVE = r"\x7f-\x9f\u2028\u2029\u061c\u200e\u200f\u202a-\u202e\u2066-\u2069"
_ACTIVE_IN_JSON = re.compile(f"[{_ACTIVE}]")
_ACTIVE_IN_TEXT = re.compile(rf"[\x00-\x1f\ud800-\udfff{_ACTIVE}]")


def plain(text: str) -> str:
    """Spell out the characters that would move the cursor, recolour or reorder a line."""
    return _ACTIVE_IN_TEXT.sub(lambda found: ascii(found[0])[1:-1], text)


def print_json(value: object, *, one_line: bool = False) -> None:
    encoded = msgspec.json.encode(value, enc_hook=os.fspath)
    text = (encoded if one_line else msgspec.json.format(encoded)).decode()
    # As bytes, because JSON is UTF-8 whatever the locale.
    click.echo(_ACTIVE_IN_JSON.sub(lambda found: f"\\u{ord(found[0]):04x}", text).encode())


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print aligned columns, each cell made `plain`. An empty `header` prints no line."""
    lines = [[plain(str(cell)) for cell in row] for row in (header, *rows) if row]
    widths = [max(map(_width, column)) for column in zip(*lines, strict=True)]
    text = "".join(
        "  ".join(
            cell + " " * (width - _width(cell)) for cell, width in zip(line, widths, strict=True)
        ).rstrip()
        + "\n"
        for line in lines
    )
    encoding = sys.stdout.encoding
    click.echo(text.encode(encoding, "backslashreplace").decode(encoding), nl=False)


def print_lines(lines: Iterable[str]) -> None:
    print_table([], [[line] for line in lines])


def format_distance(metres: float) -> str:
    return f"{metres:.0f} m" if round(metres) < 1000 else f"{metres / 1000:.3g} km"


def format_size(size_bytes: int) -> str:
    return (
        f"{size_bytes / 2**20:,.1f} MiB" if size_bytes >= 2**20 else f"{size_bytes / 1024:.0f} KiB"
    )


def format_age(seconds: float) -> str:
    for unit, length_s in (("days", 86400), ("h", 3600), ("min", 60)):
        if seconds >= 2 * length_s:
            return f"{seconds / length_s:.0f} {unit}"
    return f"{seconds:.0f} s"


def shortened(text: str, width: int) -> str:
    shown = text[:width]
    while _width(shown) > width:
        shown = shown[:-1]
    return text if shown == text else f"{shown[:-1]}…"


def _width(text: str) -> int:
    """Return the terminal columns that `text` takes."""
    if text.isascii():
        return len(text)
    return sum(
        2 if unicodedata.east_asian_width(char) in ("W", "F") else 1
        for char in text
        if unicodedata.category(char) not in ("Mn", "Me", "Cf")
    )
