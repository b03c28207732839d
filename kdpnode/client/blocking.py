"""The client for plain scripts and the command line. It imports no event loop."""

import socket
import time
from collections.abc import Iterator
from typing import Self, Unpack

from kdpnode.client import calls
from kdpnode.client.endpoint import FAILURES, READ_BYTES, Endpoint
from kdpnode.client.exchange import Exchange, OnProblem, Result
from kdpnode.client.queries import QueryOptions, Terms, make_query
from kdpnode.errors import KdpError
from kdpnode.geometry.sphere import Point
from kdpnode.schema import (
    Answer,
    AtlasStatus,
    Categories,
    LayerChange,
    LayerRequest,
    PointAnswer,
    Status,
)


class Client(Endpoint[socket.socket]):
    """A blocking client. Every failure is a `KdpError`."""

    def status(self) -> Status:
        return self._make(calls.status())

    def where(self) -> Point:
        """Return the device's real position."""
        return self._make(calls.where())

    def position(self, lat: float, lon: float, ttl_s: float | None = None) -> None:
        """Move the device. Without `ttl_s` the position holds until it is replaced."""
        self._make(calls.position(lat, lon, ttl_s))

    def query(self, filter: Terms = None, *terms: str, **options: Unpack[QueryOptions]) -> Answer:
        """Find places, nearest first: `query("pizza", "wheelchair=yes", open_now=True)`.

        It looks within 1 km, unless `within_m` or `nearest` is given.
        """
        return self._make(calls.query(make_query(filter, *terms, **options)))

    def watch(
        self,
        filter: Terms = None,
        *terms: str,
        on_problem: OnProblem | None = None,
        **options: Unpack[QueryOptions],
    ) -> Iterator[Answer]:
        """Yield `query`'s answer now, and again whenever the device moves or the answer changes.

        A problem that may pass, such as a lost fix, goes to `on_problem`, or else is raised.
        """
        exchange = calls.watch(make_query(filter, *terms, **options))
        for lines in self._batches(exchange):
            yield from exchange.results(lines, on_problem)

    def categories(self, key: str | None = None, *, provider: str | None = None) -> Categories:
        """Count the properties and kinds of place near the device, or the values of `key`."""
        return self._make(calls.categories(key, provider))

    def point(self, provider: str | None = None) -> PointAnswer:
        """Return a point service's reply, such as the weather, for the nearest grid point."""
        return self._make(calls.point(provider))

    def atlas(self) -> AtlasStatus:
        return self._make(calls.atlas())

    def add_layer(self, layer: LayerRequest) -> LayerChange:
        """Hold a further layer or area. The result's `notice` says who will see that."""
        return self._make(calls.add_layer(layer))

    def remove_layer(self, layer: LayerRequest) -> LayerChange:
        return self._make(calls.remove_layer(layer))

    def charter(self) -> bytes:
        """Return the signed charter that the node holds."""
        return self._make(calls.charter())

    def apply_charter(self, signed: bytes) -> int:
        """Hand the network a newer charter, and return the version that the node now holds."""
        return self._make(calls.apply_charter(signed)).charter_version

    def close(self) -> None:
        while idle := self._take_idle():
            idle.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _make(self, exchange: Exchange[Result]) -> Result:
        try:
            if idle := self._take_idle():
                try:
                    return self._carry(exchange, idle)
                except ConnectionError:  # The node closed it while it was idle.
                    if exchange.begun:
                        raise
            return self._carry(exchange, self._connect())
        except FAILURES as error:
            raise self._unreachable(error) from None

    def _batches(self, exchange: Exchange[Result]) -> Iterator[list[Result | KdpError]]:
        try:
            with self._connect() as stream:
                stream.sendall(exchange.request(self._headers))
                stream.settimeout(self._silence_s)
                while True:
                    exchange.feed(stream.recv(READ_BYTES))
                    yield exchange.take_lines()
        except FAILURES as error:
            raise self._unreachable(error) from None

    def _connect(self) -> socket.socket:
        stream = socket.socket(socket.AF_UNIX if isinstance(self._address, str) else socket.AF_INET)
        try:
            stream.settimeout(self._timeout_s)
            stream.connect(self._address)
        except BaseException:
            stream.close()
            raise
        return stream

    def _carry(self, exchange: Exchange[Result], stream: socket.socket) -> Result:
        deadline = time.monotonic() + self._timeout_s
        try:
            if stream.gettimeout() != self._timeout_s:  # Setting it costs a system call.
                stream.settimeout(self._timeout_s)
            stream.sendall(exchange.request(self._headers))
            exchange.feed(stream.recv(READ_BYTES))
            while not exchange.complete:
                if (left_s := deadline - time.monotonic()) <= 0:
                    raise TimeoutError
                stream.settimeout(left_s)
                exchange.feed(stream.recv(READ_BYTES))
        finally:
            if exchange.reusable:
                self._idle.append(stream)
            else:
                stream.close()
        return exchange.result()
