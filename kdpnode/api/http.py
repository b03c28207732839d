"""Serve a table of routes over HTTP/1.1, within limits, with a problem document for each failure.

Nothing that a client sent is repeated in an error or a log line: it might be a position.
"""

import errno
import logging
import resource
import socket
from collections.abc import Collection
from contextlib import suppress
from math import inf
from typing import NoReturn

import trio

from kdpnode.address import format_address
from kdpnode.api import problems
from kdpnode.api.connection import Connection
from kdpnode.api.parser import Request
from kdpnode.api.routing import Guard, Handler, Response, Routes, log_bug

__all__ = ["Guard", "Handler", "Request", "Response", "Routes", "serve"]

log = logging.getLogger(__name__)

MAX_CONNECTIONS = 256  # For each listener, so a stranger on loopback cannot crowd out the owner.
DESCRIPTOR_SHARE = 8  # A listener takes at most one in this many, and leaves the rest for peers.
IDLE_TIMEOUT_S = 120
REFUSAL_S = 0.1  # Nobody else is accepted meanwhile.
OUT_OF_DESCRIPTORS_PAUSE_S = 0.5


async def serve(
    listener: trio.SocketListener,
    routes: Routes,
    guard: Guard | None = None,
    max_connections: int | None = None,
) -> NoReturn:
    """Answer requests until cancelled. At the limit, the longest idle connection makes room."""
    connections: set[Connection] = set()

    async def converse(connected: socket.socket, connection: Connection) -> None:
        try:
            with connected:
                await connection.serve()
        except* (OSError, trio.TooSlowError):
            pass  # The client has gone, or has stopped reading.
        except* Exception as bug:
            log_bug(bug)
        finally:
            connections.discard(connection)

    async with trio.open_nursery() as nursery:
        nursery.start_soon(_close_idle, connections)
        while True:
            connected, client = await _accept(listener)
            connection = Connection(connected, client, routes, guard)
            limit = max_connections or _connection_limit()
            if len(connections) >= limit and (idle := _longest_idle(connections)):
                idle.close()
                connections.remove(idle)
            if len(connections) < limit:
                connections.add(connection)
                nursery.start_soon(converse, connected, connection)
                continue
            with connected, suppress(OSError), trio.move_on_after(REFUSAL_S):
                cause = f"at most {limit} connections may be in use at once"
                await connection.refuse(problems.TooManyConnections(cause))
    raise AssertionError


async def _close_idle(connections: set[Connection]) -> NoReturn:
    """One timer serves all connections, since setting one at every request is costly."""
    while True:
        earliest = min([trio.current_time(), *map(Connection.idle_since, connections)])
        await trio.sleep_until(earliest + IDLE_TIMEOUT_S)
        now = trio.current_time()
        for connection in list(connections):
            if connection.idle_since() + IDLE_TIMEOUT_S <= now:
                connection.close()
                connections.remove(connection)


def _connection_limit() -> int:
    descriptors, _ = resource.getrlimit(resource.RLIMIT_NOFILE)
    if descriptors == resource.RLIM_INFINITY:
        return MAX_CONNECTIONS
    return min(MAX_CONNECTIONS, descriptors // DESCRIPTOR_SHARE)


def _longest_idle(connections: Collection[Connection]) -> Connection | None:
    for connection in sorted(connections, key=Connection.idle_since):
        if connection.idle_since() < inf and not connection.has_input():
            return connection
    return None


async def _accept(listener: trio.SocketListener) -> tuple[socket.socket, str]:
    """Return the next connection as a plain non-blocking socket, with its client's address."""
    warned = False
    while True:
        try:
            accepted, address = await listener.socket.accept()
        except OSError as error:
            if error.errno in (errno.EMFILE, errno.ENFILE, errno.ENOMEM, errno.ENOBUFS):
                if not warned:
                    log.warning("the API cannot take a connection: %s", error.strerror)
                warned = True
                await trio.sleep(OUT_OF_DESCRIPTORS_PAUSE_S)
            elif error.errno not in (errno.ECONNABORTED, errno.EPROTO):
                raise
            continue
        connected = socket.socket(accepted.family, fileno=accepted.detach())
        connected.setblocking(False)
        if connected.family == socket.AF_UNIX:
            return connected, ""
        with suppress(OSError):  # On macOS it fails if the client has already gone.
            connected.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
        return connected, format_address(*address[:2])
