"""Turn a connection's bytes into requests, within limits and without I/O."""

from collections import deque

import httptools
from msgspec import Struct

from kdpnode.api import problems
from kdpnode.errors import BadInput, KdpError

MAX_HEAD_BYTES = 16 * 1024  # The request line and the headers.
MAX_BODY_BYTES = 1024 * 1024  # Room for the longest route.


class Request(Struct):
    method: str
    path: str  # Still percent-encoded, like `query`.
    query: bytes
    headers: dict[bytes, bytes]  # Names are in lower case.
    body: bytes = b""
    complete: bool = False  # Whether the body has arrived.
    keep_alive: bool = False
    client: str = ""  # HOST:PORT, or empty on a Unix socket.
    reply_headers: tuple[tuple[str, str], ...] = ()  # A guard's additions to the response.


class RequestParser:
    """Each request joins `requests` as soon as its head is whole.

    `error` is set by the first fault, which comes after every complete request in the queue.
    """

    def __init__(self) -> None:
        self.requests: deque[Request] = deque()
        self.error: KdpError | None = None
        self.in_head = False
        self._parser = httptools.HttpRequestParser(self)
        self._unparsed_bytes = 0
        self._target = b""
        self._headers: dict[bytes, bytes] = {}
        self._head_bytes = 0
        self._request: Request | None = None
        self._body = bytearray()

    def feed(self, data: bytes) -> None:
        # httptools buffers an unfinished header or trailer without limit.
        self._unparsed_bytes += len(data)
        try:
            while data:
                try:
                    self._parser.feed_data(data)
                    break
                except httptools.HttpParserUpgrade as upgrade:
                    data = self._without_upgrade() + data[upgrade.args[0] :]
        except httptools.HttpParserError as error:  # Its message may quote the request.
            cause = error.__context__
            self.error = cause if isinstance(cause, KdpError) else _malformed()
        else:
            if self._unparsed_bytes > MAX_HEAD_BYTES:
                self.error = _head_too_large()

    def _without_upgrade(self) -> bytes:
        """Start again on the last head, since httptools skips the body of an `Upgrade` request.

        Java's client and `curl --http2` offer h2c with every request.
        """
        request = self.requests.pop()
        if request.headers.pop(b"upgrade", None) is None:
            raise httptools.HttpParserError  # CONNECT
        self._parser = httptools.HttpRequestParser(self)
        line = b"%b %b?%b HTTP/1.1" % (
            request.method.encode(),
            request.path.encode(),
            request.query,
        )
        return b"\r\n".join([line, *map(b": ".join, request.headers.items()), b"\r\n"])

    # httptools calls the rest.

    def on_url(self, part: bytes) -> None:
        self.in_head = True
        self._target += part

    def on_header(self, name: bytes, value: bytes) -> None:
        if self.in_head:  # Trailers are ignored.
            self._headers[name.lower()] = value.rstrip()
            self._head_bytes += len(name) + len(value) + 4

    def on_headers_complete(self) -> None:
        target, headers = self._target, self._headers
        if len(target) + self._head_bytes > MAX_HEAD_BYTES:
            raise _head_too_large()
        if not target.isascii():
            raise _malformed()
        _check_body_size(int(headers.get(b"content-length", 0)))
        path, _, query = target.partition(b"?")
        self._request = request = Request(
            self._parser.get_method().decode(), path.decode(), query, headers
        )
        request.keep_alive = (
            self._parser.should_keep_alive() and self._parser.get_http_version() == "1.1"
        )
        self.requests.append(request)
        self._target, self._headers, self.in_head = b"", {}, False
        self._head_bytes = self._unparsed_bytes = 0

    def on_body(self, part: bytes) -> None:
        self._body += part
        self._unparsed_bytes = 0
        _check_body_size(len(self._body))

    def on_message_complete(self) -> None:
        assert self._request is not None
        self._request.body, self._request.complete = bytes(self._body), True
        self._body.clear()


def _malformed() -> KdpError:
    return BadInput(
        "the request is not valid HTTP/1.1; a URL's spaces and non-ASCII characters "
        "must be percent-encoded"
    )


def _head_too_large() -> KdpError:
    return problems.HeadersTooLarge(f"the URL and headers may be at most {MAX_HEAD_BYTES} bytes")


def _check_body_size(size: int) -> None:
    if size > MAX_BODY_BYTES:
        raise problems.BodyTooLarge(f"a body may be at most {MAX_BODY_BYTES} bytes")
