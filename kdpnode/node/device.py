"""A node on a real device: its home on disk, sockets, and the operating system's randomness."""

import logging
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from functools import partial
from random import SystemRandom
from typing import NoReturn

import trio

from kdpnode.errors import KdpError
from kdpnode.identity.charter import ProviderSpec
from kdpnode.identity.device import Identity, load_charter, load_identity, save_charter
from kdpnode.node.memory import Memory
from kdpnode.node.node import Node
from kdpnode.node.status import certificate_warning
from kdpnode.node.world import ATLAS_BUDGET_BYTES, World
from kdpnode.node.writer import Writer
from kdpnode.providers.provider import Provider
from kdpnode.providers.registry import make_provider, read_api_key
from kdpnode.schema import Status
from kdpnode.storage.folder import DiskFolder
from kdpnode.storage.home import Home
from kdpnode.storage.private import load, read_file
from kdpnode.transport.sockets import SocketTransport, listen_on

log = logging.getLogger(__name__)

RENEWAL_CHECK_S = 15.0
WARNING_INTERVAL_S = 86_400.0


class DeviceNode(Node):
    def __init__(
        self,
        home: Home,
        identity: Identity,
        transport: SocketTransport,
        *,
        proxy: str | None,
        metered: bool,
        atlas_budget_bytes: int,
    ) -> None:
        def provider(spec: ProviderSpec) -> Provider:
            api_key = partial(read_api_key, home.api_keys / spec.name)
            return make_provider(spec, api_key=api_key, proxy=proxy, contact=self.charter().contact)

        self.writer = Writer(home.state_file)
        world = World(
            transport=transport,
            random=SystemRandom(),
            wall_time=time.time,
            provider=provider,
            offload=trio.to_thread.run_sync,
            folder=lambda name: DiskFolder(home.path / name),
            metered=metered,
            atlas_budget_bytes=atlas_budget_bytes,
            store_memory=self.writer.submit,
            flush_memory=self.writer.flush,
            store_charter=partial(save_charter, home),
        )
        memory = load(home.state_file, Memory) or Memory()
        super().__init__(identity, load_charter(home), memory, world)
        self.listening = transport.listening
        self._home = home
        self._transport = transport
        self._proxied = proxy is not None

    async def status(self) -> Status:
        """Add what only a real device can have wrong."""
        status = await super().status()
        status.proxied, status.storage_error = self._proxied, self.writer.error
        status.network.duplicate = self._transport.duplicate_warning()
        status.network.advertise_error = self._transport.advertise_warning()
        disk = self.writer.error and f"Moves are refused until this is mended: {self.writer.error}"
        faults = [status.network.duplicate, status.network.advertise_error, disk]
        status.warnings += [fault for fault in faults if fault]
        return status

    async def follow_renewals(self) -> NoReturn:
        """Take up a renewed certificate without a restart, and warn while one is needed.

        This also stores a charter that arrived while the home could not be written.
        """
        stored, warn_at = read_file(self._home.identity_file), trio.current_time()
        while True:
            if trio.current_time() >= warn_at:
                warn_at = trio.current_time() + WARNING_INTERVAL_S
                if warning := certificate_warning(self.peers.me, time.time()):
                    log.warning("%s", warning)
            await trio.sleep(RENEWAL_CHECK_S)
            try:
                before, stored = stored, read_file(self._home.identity_file)
                if stored != before:
                    self._renew(load_identity(self._home))
                self.charters.store()
            except KdpError as error:
                log.error("%s", error)

    def _renew(self, identity: Identity) -> None:
        new, old = identity.credential, self.peers.me
        if new.id != old.id:
            raise KdpError("the home now holds another identity; restart the node to use it")
        self._transport.renew(identity)
        self.peers.me = new
        log.info("the renewed certificate is in use")


@asynccontextmanager
async def open_node(
    home: Home,
    *,
    listen: str,
    advertise: str | None,
    proxy: str | None = None,
    metered: bool = False,
    atlas_budget_bytes: int = ATLAS_BUDGET_BYTES,
) -> AsyncIterator[DeviceNode]:
    """Run the node of `home`. However the block ends, the node says goodbye first."""
    identity = load_identity(home)
    with listen_on(listen) as listener:
        node = DeviceNode(
            home,
            identity,
            SocketTransport(identity, listener, advertise),
            proxy=proxy,
            metered=metered,
            atlas_budget_bytes=atlas_budget_bytes,
        )
        life = trio.CancelScope(shield=True)

        async def run(*, task_status: trio.TaskStatus[None]) -> None:
            with life:
                await node.run(task_status=task_status)

        async with trio.open_nursery() as nursery:
            try:
                await nursery.start(run)
                nursery.start_soon(node.follow_renewals)
                nursery.start_soon(node.writer.run)
                yield node
            finally:
                node.leave()
                life.cancel()
                nursery.cancel_scope.cancel()
                with trio.CancelScope(shield=True), suppress(KdpError):  # The writer logs it.
                    await node.writer.flush()
