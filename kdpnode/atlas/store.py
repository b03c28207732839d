"""Whole tiles in a folder: a device's atlas, or what a keeper holds for the network.

Every file is named by the digest of its content, so damage is always seen. A tile's parts are
written before its manifest.
"""

import logging
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import lru_cache
from itertools import count

import trio

from kdpnode.atlas.catalogue import catalogues
from kdpnode.atlas.signatures import Signatures
from kdpnode.errors import KdpError
from kdpnode.storage.folder import Folder
from kdpnode.tasks import Alarm, Offload
from kdpnode.tiles.part import DamagedTile, check, digest
from kdpnode.wire.codec import ProtocolError, Record, pack, unpack
from kdpnode.wire.tiles import Manifest

log = logging.getLogger(__name__)

FORMAT = 1
TRIAL_BYTES = 1 << 20

_PART, _MANIFEST, _TRIAL = ".part", ".manifest", "trial"


class _Stored(Record, frozen=True):
    format: int
    manifest: Manifest
    certificate: bytes  # Its keeper's.


class TileStore:
    def __init__(self, folder: Folder, signatures: Signatures, offload: Offload) -> None:
        self.layers = catalogues(signatures.is_ahead)
        self.error: str | None = None  # Why the last write failed, if it did.
        self.failed = Alarm()
        self._folder = folder
        self._signatures = signatures
        self._offload = offload
        self._files: set[str] = set()
        self._names: dict[bytes, str] = {}  # Of each manifest's file, by its signature.
        self._stamps: dict[str, object] = {}  # As they were at the last scrub.
        self._rounds = count()
        self._lock = trio.Lock()
        self.read_lately = lru_cache(maxsize=2)(self.read)  # A large part goes in many chunks.
        try:
            self._load()
        except KdpError as error:
            self.error = str(error)

    def _load(self) -> None:
        self._files = set(self._folder.stamps())
        learn = lru_cache(self._signatures.learn)
        for name in sorted(name for name in self._files if name.endswith(_MANIFEST)):
            with suppress(DamagedTile, ProtocolError):
                stored = unpack(self._read(name), _Stored)
                if stored.format == FORMAT and self._is_whole(stored.manifest):
                    learn(stored.certificate)
                    self._index(stored.manifest, name)

    def __iter__(self) -> Iterator[Manifest]:
        return (manifest for catalogue in self.layers.values() for manifest in catalogue)

    def has(self, part: bytes) -> bool:
        return part.hex() + _PART in self._files

    def _is_whole(self, manifest: Manifest) -> bool:
        return all(self.has(part.digest) for part in manifest.parts)

    def read(self, part: bytes) -> bytes:
        """Raise `DamagedTile`, and change nothing: a query may be what is reading."""
        return self._read(part.hex() + _PART)

    def _read(self, name: str) -> bytes:
        with suppress(KdpError):
            data = self._folder.read(name)
            if data is not None and name.startswith(digest(data).hex()):
                return data
        raise DamagedTile("a stored tile is damaged")

    async def add(
        self, manifests: Sequence[Manifest], parts: Mapping[bytes, bytes], *, from_peer: bool
    ) -> None:
        """Store parts, and then each manifest whose parts are all here. Raise if the disk fails.

        A peer's parts are checked first. If one raises `DamagedTile`, nothing is stored.
        """
        files = {part.hex() + _PART: data for part, data in parts.items()}
        names = []
        for manifest in manifests:
            keeper = self._signatures.credential(manifest.keeper)
            data = pack(_Stored(FORMAT, manifest, keeper.certificate if keeper else b""))
            names.append(digest(data).hex() + _MANIFEST)
            files[names[-1]] = data

        def write() -> None:
            for data in parts.values() if from_peer else ():
                check(data)
            for name in files.keys() - self._files:
                self._folder.write(name, files[name])

        async with self._lock:
            try:
                await self._offload(write)
            except KdpError as error:
                if self.error is None:
                    log.error("%s", error)
                self.error = str(error)
                self.failed.ring()
                raise
            self.error = None
            self._files.update(files)
            for manifest, name in zip(manifests, names, strict=True):
                if self._is_whole(manifest):
                    self._index(manifest, name)

    async def until_writable(self, interval_s: float) -> None:
        """After a write has failed, wait for room, so that no download is made in vain."""

        def try_write() -> None:
            try:
                self._folder.write(_TRIAL, bytes(TRIAL_BYTES))
            finally:
                self._folder.remove(_TRIAL)

        while self.error:
            await trio.sleep(interval_s)
            with suppress(KdpError):
                await self._offload(try_write)
                self.error = None

    def _index(self, manifest: Manifest, name: str) -> None:
        if not self._signatures.distrusted(manifest.keeper):
            self.layers[manifest.layer].add(manifest)
            self._names[manifest.signature] = name

    def drop(self, unwanted: Callable[[Manifest], bool]) -> list[Manifest]:
        """Return the tiles dropped. Their files stay until `tidy`."""
        dropped = list(filter(unwanted, self))
        for manifest in dropped:
            self.layers[manifest.layer].discard(manifest)
        return dropped

    async def tidy(self, spare: Iterable[Manifest] = ()) -> None:
        """Remove the files that no tile needs, but for the parts of those in `spare`."""
        async with self._lock:
            self._names = {tile.signature: self._names[tile.signature] for tile in self}
            needed = {name for tile in self for name in self._files_of(tile)}
            needed.update(part.digest.hex() + _PART for tile in spare for part in tile.parts)
            if unneeded := self._files - needed:
                self._files -= unneeded
                with suppress(KdpError):  # They are found again at the next start.
                    await self._offload(lambda: list(map(self._folder.remove, unneeded)))

    async def scrub(self) -> list[Manifest]:
        """Check the files that were written or removed since the last time, and one more.

        Drop and return the tiles that are damaged.
        """
        async with self._lock:
            files = sorted({name for tile in self for name in self._files_of(tile)})
            damaged = await self._offload(lambda: self._damaged(files)) if files else set()
            self._files -= damaged
        if not damaged:
            return []
        log.warning("%d stored files of tiles were damaged, and are replaced", len(damaged))
        return self.drop(lambda tile: not damaged.isdisjoint(self._files_of(tile)))

    def _files_of(self, tile: Manifest) -> list[str]:
        return [self._names[tile.signature], *(part.digest.hex() + _PART for part in tile.parts)]

    def _damaged(self, files: list[str]) -> set[str]:
        before, self._stamps = self._stamps, {}
        with suppress(KdpError):
            # Only of these. A part that a crash cut short may later be found by a new manifest.
            stamps = self._folder.stamps()
            self._stamps = {name: stamps[name] for name in files if name in stamps}
        damaged = {name for name in files if self._stamps.get(name, False) != before.get(name)}
        damaged.add(files[next(self._rounds) % len(files)])  # Bits can rot with no write.
        for name in list(damaged):
            with suppress(DamagedTile):
                self._read(name)
                damaged.remove(name)
        return damaged


def size_bytes(manifests: Iterable[Manifest]) -> int:
    """Count each part once: a large shape is one part in many tiles."""
    return sum({part.digest: part.size_bytes for each in manifests for part in each.parts}.values())
