"""For each property's value in a part, the rows that have it."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain
from typing import Any, TypeAlias
from unicodedata import normalize

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from kdpnode.tiles.values import SEPARATOR, encode_text, flatten

Rows: TypeAlias = NDArray[np.uint16]


class StoredIndex(Struct, array_like=True):
    keys: bytes  # Sorted, with a separator before and after each.
    key_sizes: bytes  # How many values each key has.
    values: bytes  # Key by key, laid out like `keys`.
    value_sizes: bytes  # How many rows each value has.
    rows: bytes


def build_index(places: Iterable[Mapping[str, Any]]) -> StoredIndex:
    # Most values are plain strings, and many repeat, so they are gathered before any is encoded.
    texts: dict[str, dict[str, list[int]]] = defaultdict(lambda: defaultdict(list))
    found: dict[str, dict[bytes, list[int]]] = defaultdict(dict)

    def add(key: str, value: bytes, rows: list[int]) -> None:
        known = found[key].setdefault(value, rows)
        if known is not rows and known[-1:] != rows:
            found[key][value] = sorted({*known, *rows}) if rows[0] <= known[-1] else known + rows

    for row, properties in enumerate(places):
        for name, outer in properties.items():
            if type(outer) is str:
                texts[name][outer].append(row)
            else:
                for key, value in flatten({name: outer}):
                    add(key, value, [row])
    for name, rows_by_text in texts.items():
        key = normalize("NFC", name)
        for text, rows in rows_by_text.items():
            add(key, encode_text(text), rows)
    keys = sorted(found)
    entries = [entry for key in keys for entry in sorted(found[key].items())]
    return StoredIndex(
        _joined(key.encode() for key in keys),
        np.array([len(found[key]) for key in keys], "<u4").tobytes(),
        _joined(value for value, _ in entries),
        np.array([len(rows) for _, rows in entries], "<u2").tobytes(),
        np.fromiter(chain.from_iterable(rows for _, rows in entries), "<u2").tobytes(),
    )


class Index:
    """Values are numbered through all keys. Raises `ValueError` if the columns disagree."""

    __slots__ = ("_first_rows", "_first_values", "_keys", "_offsets", "_rows", "_values")

    def __init__(self, stored: StoredIndex, places: int) -> None:
        self._keys, self._values = stored.keys, stored.values
        self._rows: Rows = np.frombuffer(stored.rows, "<u2")
        self._first_values = _starts(np.frombuffer(stored.key_sizes, "<u4"))
        first_rows = _starts(np.frombuffer(stored.value_sizes, "<u2"))
        if not (
            _holds(self._keys, len(self._first_values) - 1)
            and _holds(self._values, len(first_rows) - 1)
            and self._first_values[-1] == len(first_rows) - 1
            and first_rows[-1] == len(self._rows)
            and self._rows.max(initial=0) < places
        ):
            raise ValueError("its index is inconsistent")
        self._first_rows = first_rows.astype(np.uint32)
        separators = np.frombuffer(self._values, np.uint8) == SEPARATOR[0]
        self._offsets = separators.nonzero()[0][self._first_values]

    @property
    def size_bytes(self) -> int:
        arrays = self._rows, self._first_rows, self._first_values, self._offsets
        return len(self._keys) + len(self._values) + sum(array.nbytes + 120 for array in arrays)

    def keys(self) -> list[str]:
        return [key.decode(errors="replace") for key in self._keys.split(SEPARATOR)[1:-1]]

    def column(self, key: str) -> tuple[int, bytes]:
        """Return the number of a key's first value, and its values between separators."""
        at = self._keys.find(SEPARATOR + key.encode() + SEPARATOR)
        if at < 0:
            return 0, SEPARATOR
        number = self._keys.count(SEPARATOR, 0, at)
        start, end = self._offsets[number : number + 2].tolist()
        return self._first_values.item(number), self._values[start : end + 1]

    def rows_with(self, key: str) -> Rows:
        """Return the rows with a value that is not empty. An empty one sorts first."""
        first, column = self.column(key)
        return self.rows_between(
            first + column.startswith(2 * SEPARATOR), first + column.count(SEPARATOR) - 1
        )

    def entries(self, key: str) -> Iterator[tuple[bytes, Rows]]:
        first, column = self.column(key)
        for number, value in enumerate(column.split(SEPARATOR)[1:-1], first):
            yield value, self.rows_between(number, number + 1)

    def rows_between(self, first: int, end: int) -> Rows:
        """Return the rows of a run of values. A row with several of them comes several times."""
        return self._rows[self._first_rows.item(first) : self._first_rows.item(end)]

    def rows_of(self, numbers: Sequence[int]) -> Rows:
        if len(numbers) == 1:
            return self.rows_between(numbers[0], numbers[0] + 1)
        return np.concatenate([self._rows[:0], *(self.rows_between(n, n + 1) for n in numbers)])


def values_with(column: bytes, needle: bytes) -> Iterator[tuple[int, bytes]]:
    """Yield the values of a column that contain `needle`, each with its place in the column."""
    passed, start, at = 0, 0, column.find(needle, 1)
    while 0 <= at < len(column):
        before, end = column.rfind(SEPARATOR, 0, at), column.find(SEPARATOR, at)
        passed += column.count(SEPARATOR, start, before)
        yield passed, column[before + 1 : end]
        start, at = before, column.find(needle, end + 1)


def _joined(items: Iterable[bytes]) -> bytes:
    return SEPARATOR.join([b"", *items, b""])


def _holds(joined: bytes, count: int) -> bool:
    return joined[:1] == joined[-1:] == SEPARATOR and joined.count(SEPARATOR) == count + 1


def _starts(sizes: NDArray[Any]) -> NDArray[np.int64]:
    return np.concatenate([[0], sizes.cumsum(dtype=np.int64)])
