"""Keep what searches have worked out from parts, within a bound."""

from collections.abc import Callable, Iterable
from copy import copy
from functools import cached_property
from typing import Self

from kdpnode.tiles.lines import stubs_of
from kdpnode.tiles.part import Columns, unpack
from kdpnode.tiles.shelf import Shelf

COLUMNS_BYTES = 10 << 20
LASTING_BYTES = 22 << 20  # Enough to search 350,000 places by name.
TEXT_BYTES = 512 << 10
RESULTS_BYTES = 12 << 20
POOLS_BYTES = 512 << 10


class Slow(Exception):
    """The search has more to do than an event loop should wait for."""


class PartCache:
    """Opens parts on demand. `read` returns the checked part with a digest, or raises."""

    def __init__(self, read: Callable[[bytes], bytes]) -> None:
        self._read = read
        self._texts = Shelf(TEXT_BYTES)
        self._columns = Shelf(COLUMNS_BYTES)
        # What is worked out from a part alone. A search of a whole city reads this of every part,
        # so the bulkier columns must not push it out.
        self.lasting = Shelf(LASTING_BYTES)
        self.results = Shelf(RESULTS_BYTES)  # What depends on a query too.
        self.pools = Shelf(POOLS_BYTES)  # And on which tiles are searched together.
        self.hurried = False

    @cached_property
    def in_a_hurry(self) -> Self:
        """A view of this cache that raises `Slow` rather than open a part."""
        view = copy(self)
        view.hurried = True
        return view

    def allow_slow_work(self) -> None:
        if self.hurried:
            raise Slow

    def columns(self, digest: bytes) -> Columns:
        return self._columns.get(digest) or self._open(digest)[0]

    def stubs(self, digest: bytes, rows: Iterable[int] | None = None) -> list[bytes]:
        return stubs_of(self._texts.get(digest) or self._open(digest)[1], rows)

    def _open(self, digest: bytes) -> tuple[Columns, bytes]:
        self.allow_slow_work()
        columns, text = unpack(self._read(digest))
        self._columns.put(digest, columns, columns.discs.nbytes + columns.properties.size_bytes)
        return columns, self._texts.put(digest, text, len(text))
