"""A file of places as the source of one collection. It is read again when it changes."""

import gc
import logging
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NoReturn, TypeAlias

import trio

from kdpnode.api.features import Collection, Page, Search
from kdpnode.errors import KdpError
from kdpnode.files.places import read_places
from kdpnode.geometry.features import Feature
from kdpnode.server.osm_file import is_osm, read_osm
from kdpnode.server.snapshot import Snapshot

log = logging.getLogger(__name__)

COLLECTION = "places"
COLLECTION_PATH = f"/collections/{COLLECTION}"
POLL_S = 1.0

Stamp: TypeAlias = tuple[int, int, int] | None  # Inode, size and time of change; None if missing.


def read_any_places(path: Path, osm_keys: Sequence[str] = ()) -> list[Feature]:
    """Read CSV, GeoJSON or OpenStreetMap data."""
    return read_osm(path, osm_keys) if is_osm(path) else read_places(path)


class PlacesFile:
    def __init__(self, path: Path, read: Callable[[], Sequence[Feature]]) -> None:
        self._path, self._read = path, read
        self._read_at = self._stamp()
        self.snapshot = self._load()

    async def collections(self) -> Sequence[Collection]:
        return [Collection(COLLECTION, extent=self.snapshot.extent)]

    async def items(self, _collection: str, search: Search, /) -> Page:
        return self.snapshot.page(search)

    async def item(self, _collection: str, id: str, /) -> Feature | None:
        return self.snapshot.item(id)

    async def follow_changes(self) -> NoReturn:
        """Half a table is a valid table, so a file is read only once it has stopped changing."""
        previous = self._read_at
        while True:
            await trio.sleep(POLL_S)
            stamp = self._stamp()
            if stamp == previous != self._read_at:
                self._read_at = stamp
                await self._reload()
            previous = stamp

    async def _reload(self) -> None:
        try:
            snapshot = await trio.to_thread.run_sync(self._load, abandon_on_cancel=True)
        except (KdpError, OSError) as error:
            log.warning("still serving the earlier %d places: %s", self.snapshot.count, error)
            return
        if self._stamp() == self._read_at:
            self.snapshot = snapshot
            log.info("%s has changed; now serving %d places", self._path, snapshot.count)

    def _load(self) -> Snapshot:
        gc.disable()  # Places hold no cycles, and looking for some would double the time.
        try:
            return Snapshot(self._read())
        finally:
            gc.enable()

    def _stamp(self) -> Stamp:
        try:
            stat = self._path.stat()
        except OSError:
            return None
        return stat.st_ino, stat.st_size, stat.st_ctime_ns
