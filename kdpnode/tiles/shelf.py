"""A cache that is bounded in bytes."""

from collections import OrderedDict
from collections.abc import Hashable
from threading import Lock
from typing import Any, TypeVar

T = TypeVar("T")

_ENTRY_BYTES = 600  # What Python needs for a key, an entry and a few small objects.


class Shelf:
    """Drops what was used least recently. Threads may share it."""

    def __init__(self, budget_bytes: int) -> None:
        self._entries: OrderedDict[Hashable, tuple[Any, int]] = OrderedDict()
        self._lock = Lock()
        self._spare_bytes = budget_bytes

    def get(self, key: Hashable) -> Any:
        with self._lock:
            if entry := self._entries.get(key):
                self._entries.move_to_end(key)
                return entry[0]
        return None

    def put(self, key: Hashable, value: T, size_bytes: int) -> T:
        with self._lock:
            self._spare_bytes += self._entries.pop(key, (None, 0))[1] - size_bytes - _ENTRY_BYTES
            while self._spare_bytes < 0 and self._entries:
                self._spare_bytes += self._entries.popitem(last=False)[1][1]
            self._entries[key] = value, size_bytes + _ENTRY_BYTES
        return value
