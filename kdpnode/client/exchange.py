"""One HTTP request and its reply, as bytes out and bytes in, without I/O."""

from collections.abc import Callable, Iterator
from typing import Generic, TypeAlias, TypeVar

import httptools
import msgspec

from kdpnode.errors import KdpError, error_for
from kdpnode.schema import Problem

Result = TypeVar("Result")
OnProblem: TypeAlias = Callable[[KdpError], None]

_PROBLEM_START = b'{"type":"urn:'


class Exchange(Generic[Result]):
    def __init__(self, method: str, target: str, result: type[Result], body: bytes = b"") -> None:
        self._method, self._target, self._result, self._body = method, target, result, body
        self._parser: httptools.HttpResponseParser | None = httptools.HttpResponseParser(self)
        self._received = bytearray()
        self._status = 0
        self.begun = False  # Whether any of the reply has come.
        self.complete = False
        self.reusable = False  # Whether the connection may carry another request.

    def request(self, headers: str) -> bytes:
        head = f"{self._method} {self._target} HTTP/1.1\r\n{headers}"
        return f"{head}Content-Length: {len(self._body)}\r\n\r\n".encode() + self._body

    def feed(self, data: bytes) -> None:
        if not data:
            raise ConnectionResetError
        assert self._parser
        self.begun = True
        self._parser.feed_data(data)
        if self.complete:
            self._parser = None  # It refers back to this, and a cycle would keep the body alive.

    def result(self) -> Result:
        if self._status >= 300:
            raise _error(self._received)
        if self._result is bytes:
            return bytes(self._received)  # type: ignore[return-value]
        return msgspec.json.decode(self._received or b"null", type=self._result)

    def take_lines(self) -> list[Result | KdpError]:
        """Decode the whole lines of a streamed reply that have arrived."""
        if self._status >= 300:
            return [_error(self._received)] if self.complete else []
        end = self._received.rfind(b"\n") + 1
        lines = self._received[:end].split(b"\n")
        del self._received[:end]
        return [
            _error(line)
            if line.startswith(_PROBLEM_START)
            else msgspec.json.decode(line, type=self._result)
            for line in lines
            if line
        ]

    def results(
        self, lines: list[Result | KdpError], on_problem: OnProblem | None
    ) -> Iterator[Result]:
        for line in lines:
            if not isinstance(line, KdpError):
                yield line
            elif on_problem and not self.complete and line.status != 400:  # Waiting may cure it.
                on_problem(line)
            else:
                raise line

    # httptools calls the rest.

    def on_headers_complete(self) -> None:
        assert self._parser
        self._status = self._parser.get_status_code()

    def on_body(self, part: bytes) -> None:
        self._received += part

    def on_message_complete(self) -> None:
        assert self._parser
        self.complete, self.reusable = True, self._parser.should_keep_alive()


def _error(document: bytearray) -> KdpError:
    problem = msgspec.json.decode(document, type=Problem)
    return error_for(problem.type.rpartition(":")[2], problem.detail)
