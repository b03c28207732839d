"""A place's properties as the index holds them: flat pairs of a key and a value, in UTF-8."""

from collections.abc import Iterator, Mapping
from math import isfinite
from typing import Any
from unicodedata import normalize

# Neither byte occurs in UTF-8.
SEPARATOR = b"\xff"
TYPED = b"\xfe"  # Starts a number or a boolean, which a filter may spell in several ways.


def flatten(properties: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, bytes]]:
    """Yield each value with its dotted path. An array's items all go under the array's path."""
    for name, outer in properties.items():
        key, pending = prefix + normalize("NFC", name), [outer]
        while pending:
            value = pending.pop()
            if isinstance(value, str):
                yield key, encode_text(value)
            elif isinstance(value, dict):
                yield from flatten(value, key + ".")
            elif isinstance(value, list | tuple):
                pending += value
            elif isinstance(value, int) or (isinstance(value, float) and isfinite(value)):
                yield key, typed(value)


def encode_text(value: str) -> bytes:
    return normalize("NFC", value).encode()


def typed(value: float) -> bytes:
    """Write a number or a boolean, so that 4 and 4.0 are the same."""
    whole = isinstance(value, float) and value.is_integer()
    return TYPED + str(int(value) if whole else value).lower().encode()


def text_of(value: bytes) -> str:
    return value.removeprefix(TYPED).decode(errors="replace")


def items_of(value: bytes) -> list[bytes]:
    """Split OpenStreetMap's `a;b`."""
    return [item.strip(b" ") for item in value.split(b";")] if b";" in value else [value]
