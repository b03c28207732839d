"""Serve a table of routes over HTTP/1.1, within limits, with a problem document for each failure.

Nothing that a client sent is repeated in an error or a log line: it might be a position.
"""

import logging
import traceback
from collections.abc import Awaitable, Callable, Mapping
from http import HTTPStatus
from typing import NoReturn, TypeAlias

import h11
import msgspec
import trio

from kdpnode.api import problems
from kdpnode.errors import BadInput, KdpError

log = logging.getLogger(__name__)

MAX_HEAD_BYTES = 16 * 1024  # The request line and the headers.
MAX_BODY_BYTES = 256 * 1024  # Room for the largest charter.
MAX_CONNECTIONS = 256  # For each listener, so a stranger on loopback cannot crowd out the owner.
TRANSFER_TIMEOUT_S = 10  # To send a request from its first byte, or to take a response.
IDLE_TIMEOUT_S = 120
LINGER_S = 1


class Request(msgspec.Struct):
    method: str
    path: str
    query: bytes  # Still percent-encoded.
    headers: dict[bytes, bytes]  # Names are in lower case.
    body: bytes = b""


class Response(msgspec.Struct):
    body: bytes = b""
    media_type: str = "application/json"
    status: int = 200
    headers: tuple[tuple[str, str], ...] = ()


Handler: TypeAlias = Callable[[Request], Awaitable[Response]]
# Path, then method. A handler refuses by raising a KdpError.
Routes: TypeAlias = Mapping[str, Mapping[str, Handler]]
# Sees each request before its body is read, and refuses in the same way.
Guard: TypeAlias = Callable[[Request], None]


async def serve(
    listener: trio.SocketListener, routes: Routes, guard: Guard | None = None
) -> NoReturn:
    """Answer requests until cancelled."""
    connections = 0

    async def converse(stream: trio.SocketStream) -> None:
        nonlocal connections
        connection = _Connection(stream, routes, guard)
        connections += 1
        try:
            if connections > MAX_CONNECTIONS:
                limit = f"at most {MAX_CONNECTIONS} connections may be open at once"
                await connection.refuse(problems.TooManyConnections(limit))
            else:
                await connection.serve()
        except (trio.BrokenResourceError, trio.TooSlowError):
            pass  # The client has gone, or has stopped reading.
        except Exception as bug:
            _log_bug(bug)
        finally:
            connections -= 1

    await trio.serve_listeners(converse, [listener])


class _Connection:
    def __init__(self, stream: trio.SocketStream, routes: Routes, guard: Guard | None) -> None:
        self._stream, self._routes, self._guard = stream, routes, guard
        self._http = h11.Connection(h11.SERVER, max_incomplete_event_size=MAX_HEAD_BYTES)
        self._wants_body = True
        self._deadline = 0.0

    async def serve(self) -> None:
        while await self._request_begins():
            try:
                request = await self._read_request()
            except KdpError as error:
                await self.refuse(error)
                return
            # Nothing watches the socket meanwhile, so a client that hangs up cancels nothing:
            # what a node sends to its peers must not depend on who is still listening.
            await self._respond(await _answer(self._routes, request))
            if self._http.our_state is not h11.DONE:
                return
            self._http.start_next_cycle()

    async def refuse(self, error: KdpError) -> None:
        """Answer a request that was not read to its end, and hang up."""
        await self._respond(_problem(error, ("Connection", "close")))
        # Closing on unread data would reset the connection, and the client would lose the answer.
        with trio.move_on_after(LINGER_S):
            await self._stream.send_eof()
            while await self._stream.receive_some():
                pass

    async def _request_begins(self) -> bool:
        self._wants_body = True
        if self._http.trailing_data[0]:
            return True
        data = b""
        with trio.move_on_after(IDLE_TIMEOUT_S):
            data = await self._stream.receive_some()
            self._http.receive_data(data)
        return bool(data)

    async def _read_request(self) -> Request:
        self._deadline = trio.current_time() + TRANSFER_TIMEOUT_S
        head = await self._next_event()
        assert isinstance(head, h11.Request)
        self._wants_body = head.method != b"HEAD"
        headers = head.headers.raw_items()
        # h11 applies its limit only to a head that arrives in pieces.
        if len(head.target) + sum(len(k) + len(v) for k, v in headers) > MAX_HEAD_BYTES:
            raise _head_too_large()
        path, _, query = head.target.partition(b"?")
        request = Request(
            head.method.decode(), path.decode("latin-1"), query, {k.lower(): v for k, v in headers}
        )
        if self._guard:
            self._guard(request)
        _check_body_size(int(request.headers.get(b"content-length", 0)))
        if self._http.they_are_waiting_for_100_continue:
            await self._send(h11.InformationalResponse(status_code=100, headers=[]))
        body = bytearray()
        while isinstance(event := await self._next_event(), h11.Data):
            body += event.data
            _check_body_size(len(body))
        request.body = bytes(body)
        return request

    async def _next_event(self) -> object:
        try:
            while (event := self._http.next_event()) is h11.NEED_DATA:
                with trio.fail_at(self._deadline):
                    self._http.receive_data(await self._stream.receive_some())
        except trio.TooSlowError:
            limit = f"a request must arrive within {TRANSFER_TIMEOUT_S} s of its first byte"
            raise problems.RequestTimeout(limit) from None
        except h11.RemoteProtocolError as error:  # Its message quotes the request.
            if error.error_status_hint == problems.HeadersTooLarge.status:
                raise _head_too_large() from None
            raise BadInput(
                "the request is not valid HTTP/1.1; a URL's spaces and non-ASCII characters "
                "must be percent-encoded"
            ) from None
        return event

    async def _respond(self, response: Response) -> None:
        headers = [("Cache-Control", "no-store"), *response.headers]
        if response.status != HTTPStatus.NO_CONTENT:
            headers.append(("Content-Type", response.media_type))
            headers.append(("Content-Length", str(len(response.body))))
        reason = HTTPStatus(response.status).phrase
        head = h11.Response(status_code=response.status, reason=reason, headers=headers)
        body = response.body if self._wants_body else b""
        await self._send(head, h11.Data(body), h11.EndOfMessage())

    async def _send(self, *events: h11.Event) -> None:
        data = b"".join([self._http.send(event) or b"" for event in events])
        with trio.fail_after(TRANSFER_TIMEOUT_S):
            await self._stream.send_all(data)


async def _answer(routes: Routes, request: Request) -> Response:
    methods = routes.get(request.path)
    if methods is None:
        return _problem(problems.NotFound(f"the paths are {', '.join(routes)}"))
    handler = methods.get("GET" if request.method == "HEAD" else request.method)
    if handler is None:
        allowed = ", ".join(methods)
        refusal = problems.MethodNotAllowed(f"{request.path} takes {allowed}")
        return _problem(refusal, ("Allow", allowed))
    try:
        return await handler(request)
    except KdpError as error:
        return _problem(error)
    except Exception as bug:
        _log_bug(bug)
        return _problem(KdpError("the node hit a bug; its log says where"))


def _problem(error: KdpError, *headers: tuple[str, str]) -> Response:
    if isinstance(error, problems.Unauthorized):
        headers += (("WWW-Authenticate", "Bearer"),)
    body = msgspec.json.encode(problems.problem_for(error))
    return Response(body, problems.MEDIA_TYPE, error.status, headers)


def _log_bug(bug: BaseException) -> None:
    # The exception's own message is left out, since it may quote a coordinate.
    stack = "".join(traceback.format_tb(bug.__traceback__)).rstrip()
    log.error("a request failed with %s, which is a bug:\n%s", type(bug).__name__, stack)
    if isinstance(bug, BaseExceptionGroup):
        for inner in bug.exceptions:
            _log_bug(inner)


def _head_too_large() -> KdpError:
    return problems.HeadersTooLarge(f"the URL and headers may be at most {MAX_HEAD_BYTES} bytes")


def _check_body_size(size: int) -> None:
    if size > MAX_BODY_BYTES:
        raise problems.BodyTooLarge(f"a body may be at most {MAX_BODY_BYTES} bytes")
