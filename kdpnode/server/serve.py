"""Answer HTTP requests for a file's places."""

import gzip
import socket
from contextlib import ExitStack
from pathlib import Path

import trio
from msgspec.structs import replace

from kdpnode.api.features import feature_routes
from kdpnode.api.http import Guard, Handler, Request, Response, serve
from kdpnode.server.places_file import PlacesFile
from kdpnode.server.request_log import logged

MAX_CONNECTIONS = 2048  # Under `paper`, every head of a large swarm may dial at once.
LEAST_COMPRESSED_BYTES = 4096


async def serve_places(
    places: PlacesFile,
    listener: socket.socket,
    *,
    log: Path | None = None,
    guard: Guard | None = None,
) -> None:
    """Serve on a listening socket until cancelled, appending each request to `log`."""
    with ExitStack() as stack:
        file = stack.enter_context(log.open("ab", buffering=0)) if log else None
        routes = {
            path: {
                method: _compressed(logged(handler, file) if file else handler)
                for method, handler in methods.items()
            }
            for path, methods in feature_routes("", places).items()
        }
        listening = stack.enter_context(trio.socket.from_stdlib_socket(listener))
        async with trio.open_nursery() as nursery:
            nursery.start_soon(places.follow_changes)
            await serve(trio.SocketListener(listening), routes, guard, MAX_CONNECTIONS)


def _compressed(handler: Handler) -> Handler:
    async def handle(request: Request) -> Response:
        response = await handler(request)
        headers = (*response.headers, ("Vary", "Accept-Encoding"))
        accepted = request.headers.get(b"accept-encoding", b"").replace(b" ", b"").split(b",")
        if b"gzip" not in accepted or len(response.body) < LEAST_COMPRESSED_BYTES:
            return replace(response, headers=headers)
        body = gzip.compress(response.body, compresslevel=1, mtime=0)
        return replace(response, body=body, headers=(*headers, ("Content-Encoding", "gzip")))

    return handle
