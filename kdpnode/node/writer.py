"""Store a node's memory from a thread: an SD card can take long enough to stall a cohort."""

import logging
from contextlib import suppress
from math import inf
from pathlib import Path
from typing import NoReturn

import trio

from kdpnode.errors import KdpError
from kdpnode.node.memory import Memory
from kdpnode.storage.private import save
from kdpnode.tasks import Alarm

log = logging.getLogger(__name__)

RETRY_S = 15.0


class Writer:
    def __init__(self, path: Path) -> None:
        self.error: str | None = None  # Why the last write failed, until one succeeds.
        self._path = path
        self._unwritten: Memory | None = None
        self._lock = trio.Lock()
        self._alarm = Alarm()

    def submit(self, memory: Memory) -> None:
        self._unwritten = memory
        self._alarm.ring()

    async def flush(self) -> None:
        """Return once all that was submitted is on disk, or raise why it is not."""
        if self._unwritten is not None:
            async with self._lock:
                if (memory := self._unwritten) is not None:
                    await self._write(memory)
                    if self._unwritten is memory:
                        self._unwritten = None

    async def run(self) -> NoReturn:
        while True:
            await self._alarm.wait(RETRY_S if self.error else inf)
            with suppress(KdpError):
                await self.flush()

    async def _write(self, memory: Memory) -> None:
        try:
            await trio.to_thread.run_sync(save, self._path, memory)
        except KdpError as error:
            if str(error) != self.error:
                log.error("%s", error)
            self.error = str(error)
            raise
        self.error = None
