"""Answer the requests on one connection.

It uses a plain non-blocking socket and waits only when it must. A trio stream would pass through
the scheduler at every read and write, which costs more than most queries do.
"""

import socket
from http import HTTPStatus
from math import inf

import trio

from kdpnode.api import problems
from kdpnode.api.parser import Request, RequestParser
from kdpnode.api.routing import Guard, Response, Routes, dispatch, problem_response
from kdpnode.errors import BadInput, KdpError

TRANSFER_TIMEOUT_S = 10  # To send a request from its first byte, or to take more of a response.
LINGER_S = 1
READ_BYTES = 64 * 1024

_STATUS_LINES = {
    status.value: f"HTTP/1.1 {status.value} {status.phrase}\r\n"
    "Cache-Control: no-store\r\nX-Content-Type-Options: nosniff\r\n"
    for status in HTTPStatus
}


class Connection:
    def __init__(
        self, connected: socket.socket, client: str, routes: Routes, guard: Guard | None
    ) -> None:
        self._socket, self._client, self._routes, self._guard = connected, client, routes, guard
        self._parser = RequestParser()
        self._lifetime = trio.CancelScope()
        self._idle_since = trio.current_time()

    def idle_since(self) -> float:
        """Return when the last request ended, or infinity if another has begun."""
        return self._idle_since

    def has_input(self) -> bool:
        try:
            return bool(self._socket.recv(1, socket.MSG_PEEK))
        except OSError:
            return False

    def close(self) -> None:
        self._lifetime.cancel()

    async def serve(self) -> None:
        """Return when the connection should be closed. Raises OSError if the client has gone."""
        with self._lifetime:
            while await self._request_begins() and await self._answer_next():
                self._idle_since = trio.current_time()

    async def refuse(self, error: KdpError, request: Request | None = None) -> None:
        """Answer a request that was not read to its end."""
        await self._respond(request, problem_response(error), last=True)
        # Closing on unread data would reset the connection, and the client would lose the answer.
        self._socket.shutdown(socket.SHUT_WR)
        with trio.move_on_after(LINGER_S):
            await self._wait_for_hang_up()

    async def _request_begins(self) -> bool:
        parser = self._parser
        if parser.requests or parser.in_head or parser.error:
            self._idle_since = inf
            await trio.lowlevel.checkpoint()  # Pipelined requests take turns with other work.
            return True
        data = await self._receive()
        self._idle_since = inf
        parser.feed(data)
        return bool(data)

    async def _answer_next(self) -> bool:
        """Return whether the connection may take another request."""
        requests, request = self._parser.requests, None
        deadline = trio.current_time() + TRANSFER_TIMEOUT_S
        try:
            while not requests:
                await self._read_more(deadline)
            request = requests.popleft()
            request.client = self._client
            response = self._guard(request) if self._guard else None
            if not request.complete and request.headers.get(b"expect") == b"100-continue":
                await self._send(b"HTTP/1.1 100 Continue\r\n\r\n")
            while not request.complete:
                await self._read_more(deadline)
        except KdpError as error:
            await self.refuse(error, request)
            return False
        # Nothing watches the socket meanwhile, so a client that hangs up cancels nothing:
        # what a node sends to its peers must not depend on who is still listening.
        response = response or await dispatch(self._routes, request)
        last = not request.keep_alive or response.stream is not None
        await self._respond(request, response, last=last)
        if response.stream and request.method != "HEAD":
            await self._stream(request, response)
        return not last

    async def _read_more(self, deadline: float) -> None:
        if self._parser.error:
            raise self._parser.error
        with trio.move_on_at(deadline) as scope:
            data = await self._receive()
        if scope.cancelled_caught:
            limit = f"a request must arrive within {TRANSFER_TIMEOUT_S} s of its first byte"
            raise problems.RequestTimeout(limit)
        if not data:
            raise BadInput("the request ends before it is complete")
        self._parser.feed(data)

    async def _respond(self, request: Request | None, response: Response, *, last: bool) -> None:
        head = _STATUS_LINES[response.status]
        for name, value in response.headers + (request.reply_headers if request else ()):
            head += f"{name}: {value}\r\n"
        if last:
            head += "Connection: close\r\n"
        if response.status not in (204, 304):
            head += f"Content-Type: {response.media_type}\r\n"
            if not response.stream:
                head += f"Content-Length: {len(response.body)}\r\n"
        body = b"" if request and request.method == "HEAD" else response.body
        await self._send(b"%b\r\n%b" % (head.encode(), body))

    async def _stream(self, request: Request, response: Response) -> None:
        """Send a body that ends when the connection does, which HTTP/1.0 proxies can carry too."""

        async def send(data: bytes) -> None:
            if self._guard:
                self._guard(request)  # Its token may have been revoked since.
            await self._send(data)

        async def end_on_hang_up() -> None:
            await self._wait_for_hang_up()
            nursery.cancel_scope.cancel()

        assert response.stream
        try:
            async with trio.open_nursery() as nursery:
                nursery.start_soon(end_on_hang_up)
                await response.stream(send)
                nursery.cancel_scope.cancel()
        except* KdpError:
            pass

    async def _wait_for_hang_up(self) -> None:
        while await self._receive():
            pass

    async def _receive(self) -> bytes:
        while True:
            await trio.lowlevel.wait_readable(self._socket)
            try:
                return self._socket.recv(READ_BYTES)
            except BlockingIOError:
                continue

    async def _send(self, data: bytes) -> None:
        unsent = memoryview(data)
        while unsent:
            try:
                unsent = unsent[self._socket.send(unsent) :]
            except BlockingIOError:
                with trio.fail_after(TRANSFER_TIMEOUT_S):
                    await trio.lowlevel.wait_writable(self._socket)
