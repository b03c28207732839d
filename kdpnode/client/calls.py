"""Each call to the local API as bytes out and bytes in, without I/O."""

from collections.abc import Mapping
from math import isfinite
from numbers import Real
from typing import Generic, TypeVar

import h11
import msgspec

from kdpnode.errors import BadInput, error_for
from kdpnode.geometry.sphere import Point
from kdpnode.schema import Answer, CharterHeld, Position, Problem, Query, Status

Result = TypeVar("Result")


class Call(Generic[Result]):
    """One request and its reply, without I/O."""

    def __init__(self, method: str, path: str, body: bytes, result: type[Result]) -> None:
        self._method, self._path, self._body, self._result = method, path, body, result
        self._status = 0
        self._parts: list[bytes] = []

    def request(self, http: h11.Connection, headers: list[tuple[str, str]]) -> bytes:
        headers = [*headers, ("Content-Length", str(len(self._body)))]
        head = h11.Request(method=self._method, target=self._path, headers=headers)
        events = head, h11.Data(self._body), h11.EndOfMessage()
        return b"".join([http.send(event) or b"" for event in events])

    def completed_by(self, http: h11.Connection, data: bytes) -> bool:
        """Take in what was read, and say whether the reply is whole."""
        if not data:
            raise ConnectionResetError
        http.receive_data(data)
        while (event := http.next_event()) is not h11.NEED_DATA:
            if isinstance(event, h11.Response):
                self._status = event.status_code
            elif isinstance(event, h11.Data):
                self._parts.append(event.data)
            elif isinstance(event, h11.EndOfMessage):
                return True
        return False

    @property
    def unanswered(self) -> bool:
        return not self._status

    def result(self) -> Result:
        body = b"".join(self._parts) or b"null"
        if self._status < 300:
            return msgspec.json.decode(body, type=self._result)
        problem = msgspec.json.decode(body, type=Problem)
        raise error_for(problem.type.rpartition(":")[2], problem.detail)


def status() -> Call[Status]:
    return Call("GET", "/v1/status", b"", Status)


def where() -> Call[Point]:
    return Call("GET", "/v1/position", b"", Point)


def position(lat: float, lon: float, ttl_s: float | None) -> Call[None]:
    return Call("PUT", "/v1/position", _json(Position(lat, lon, ttl_s)), type(None))


def query(
    filter: Mapping[str, str] | None,
    within_m: float | None,
    nearest: int | None,
    provider: str | None,
    explain: bool,
) -> Call[Answer]:
    query = Query(
        filter=dict(filter or {}),
        within_m=within_m,
        nearest=nearest,
        provider=provider,
        explain=explain,
    )
    return Call("POST", "/v1/query", _json(query), Answer)


def apply_charter(signed: bytes) -> Call[CharterHeld]:
    return Call("PUT", "/v1/charter", signed, CharterHeld)


def _json(value: msgspec.Struct) -> bytes:
    for name, field in msgspec.structs.asdict(value).items():
        # msgspec writes these as null, which the node would take for "no limit".
        if isinstance(field, Real) and not isinstance(field, int) and not isfinite(field):
            raise BadInput(f"{name} must be a finite number")
    # The hook turns numpy's scalars, as GeoPandas hands them out, into Python's.
    return msgspec.json.encode(value, enc_hook=lambda scalar: scalar.item())
