"""Run one node with its API and its source of positions, until a signal stops it."""

import os

# numpy reads this as it is imported, and would otherwise start a thread for each core.
os.environ["OPENBLAS_NUM_THREADS"] = "1"

import logging
import signal
import sys
from collections.abc import AsyncIterator, Callable
from contextlib import ExitStack
from typing import NoReturn

import trio
from msgspec.structs import replace

from kdpnode.address import format_address, parse_address
from kdpnode.api.access import Access
from kdpnode.api.http import serve
from kdpnode.api.loopback import HOST, listen_on_loopback
from kdpnode.api.ogc import ogc_routes
from kdpnode.api.phone import phone_routes
from kdpnode.api.routes import routes_for
from kdpnode.api.unix import listen_on_path
from kdpnode.daemon.feed import feed_positions
from kdpnode.daemon.process import (
    hold_lock,
    raise_descriptor_limit,
    return_freed_memory,
    trim_heap,
    ungrouped,
)
from kdpnode.daemon.settings import Settings, load_settings
from kdpnode.geometry.sphere import Point
from kdpnode.node.clock import SuspendAwareClock
from kdpnode.node.device import open_node
from kdpnode.storage.home import Home
from kdpnode.storage.private import save

log = logging.getLogger(__name__)

TRIM_S = 60.0

# httpx does without its own command line, which costs a head 3 MiB wherever rich is installed.
sys.modules.setdefault("httpx._main", None)  # type: ignore[arg-type]


def run_daemon(
    home: Home,
    settings: Settings,
    *,
    position: Point | None = None,
    on_started: Callable[[str], None] | None = None,
) -> None:
    """Block until SIGTERM or SIGINT. Once `settings` have worked, they are stored in `home`.

    `position` replaces any source in `settings`. `on_started` is given the address that the node
    listens on, as soon as the API can be used.
    """
    if position is not None:
        settings = replace(settings, gpsd=None, gpx=None, nmea=None)
    with hold_lock(home), ungrouped():
        # Only our own loggers are turned up: httpx would log each URL, with any API key in it.
        logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s")
        logging.getLogger("kdpnode").setLevel(logging.INFO)
        raise_descriptor_limit()
        return_freed_memory()
        trio.run(_run_until_signal, home, settings, position, on_started, clock=SuspendAwareClock())


async def _run_until_signal(
    home: Home, settings: Settings, position: Point | None, on_started: Callable[[str], None] | None
) -> None:
    with trio.open_signal_receiver(signal.SIGTERM, signal.SIGINT) as signals:
        async with trio.open_nursery() as nursery:
            nursery.start_soon(_cancel_on_signal, signals, nursery.cancel_scope)
            nursery.start_soon(_keep_heap_trimmed)
            await _run(home, settings, position, on_started)
        log.info("stopped")


async def _keep_heap_trimmed() -> NoReturn:
    while True:
        await trio.sleep(TRIM_S)
        trim_heap()


async def _cancel_on_signal(signals: AsyncIterator[int], scope: trio.CancelScope) -> None:
    # Trio holds later signals back until the receiver closes, so none cuts the goodbyes short.
    async for number in signals:
        log.info("stopping on %s", signal.Signals(number).name)
        scope.cancel()


async def _run(
    home: Home, settings: Settings, position: Point | None, on_started: Callable[[str], None] | None
) -> None:
    with ExitStack() as sockets:
        # These come first, so that a node that cannot start never troubles its peers.
        local = sockets.enter_context(listen_on_path(home.socket))
        web = None
        if settings.http is not None:
            web = sockets.enter_context(listen_on_loopback(settings.http))
            settings = replace(settings, http=web.socket.getsockname()[1])
            guard = Access(home, settings.http_host).guard
        async with (
            open_node(
                home,
                listen=settings.listen,
                advertise=settings.advertise,
                proxy=settings.proxy,
                metered=settings.metered,
                atlas_budget_bytes=settings.atlas_budget,
            ) as node,
            trio.open_nursery() as nursery,
        ):
            if position is not None:
                await node.set_position(position, ttl_s=None, source="fixed")
            await nursery.start(feed_positions, node, settings)
            routes = {**routes_for(node), **phone_routes(node, home), **ogc_routes(node)}
            nursery.start_soon(serve, local, routes)
            if web:
                nursery.start_soon(serve, web, routes, guard)
                log.info(
                    "HTTP is on http://%s:%s, token in %s", HOST, settings.http, home.token_file
                )
            _remember(home, settings, node.listening)
            log.info("listening for peers on %s, and for you on %s", node.listening, home.socket)
            if on_started:
                on_started(node.listening)


def _remember(home: Home, settings: Settings, listening: str) -> None:
    """Store the port that was picked too, since peers remember this node by its address."""
    listen = format_address(parse_address(settings.listen)[0], parse_address(listening)[1])
    settings = replace(settings, listen=listen)
    if settings != load_settings(home) or not home.settings_file.exists():
        save(home.settings_file, settings)
