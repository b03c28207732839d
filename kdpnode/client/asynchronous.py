"""The client for trio and asyncio."""

from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import aclosing
from typing import Self, Unpack

import anyio
from anyio.abc import ByteStream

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


class AsyncClient(Endpoint[ByteStream]):
    """`Client` for trio and asyncio. A call may be cancelled."""

    async def status(self) -> Status:
        return await self._make(calls.status())

    async def where(self) -> Point:
        return await self._make(calls.where())

    async def position(self, lat: float, lon: float, ttl_s: float | None = None) -> None:
        await self._make(calls.position(lat, lon, ttl_s))

    async def query(
        self, filter: Terms = None, *terms: str, **options: Unpack[QueryOptions]
    ) -> Answer:
        return await self._make(calls.query(make_query(filter, *terms, **options)))

    async def watch(
        self,
        filter: Terms = None,
        *terms: str,
        on_problem: OnProblem | None = None,
        **options: Unpack[QueryOptions],
    ) -> AsyncIterator[Answer]:
        exchange = calls.watch(make_query(filter, *terms, **options))
        async with aclosing(self._batches(exchange)) as batches:
            async for lines in batches:
                for answer in exchange.results(lines, on_problem):
                    yield answer

    async def categories(
        self, key: str | None = None, *, provider: str | None = None
    ) -> Categories:
        return await self._make(calls.categories(key, provider))

    async def point(self, provider: str | None = None) -> PointAnswer:
        return await self._make(calls.point(provider))

    async def atlas(self) -> AtlasStatus:
        return await self._make(calls.atlas())

    async def add_layer(self, layer: LayerRequest) -> LayerChange:
        return await self._make(calls.add_layer(layer))

    async def remove_layer(self, layer: LayerRequest) -> LayerChange:
        return await self._make(calls.remove_layer(layer))

    async def charter(self) -> bytes:
        return await self._make(calls.charter())

    async def apply_charter(self, signed: bytes) -> int:
        return (await self._make(calls.apply_charter(signed))).charter_version

    async def aclose(self) -> None:
        with anyio.CancelScope(shield=True):
            while idle := self._take_idle():
                await idle.aclose()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()

    async def _make(self, exchange: Exchange[Result]) -> Result:
        try:
            with anyio.fail_after(self._timeout_s):
                if idle := self._take_idle():
                    try:
                        return await self._carry(exchange, idle)
                    except ConnectionError:  # The node closed it while it was idle.
                        if exchange.begun:
                            raise
                return await self._carry(exchange, await self._connect())
        except FAILURES as error:
            raise self._unreachable(error) from None

    async def _batches(
        self, exchange: Exchange[Result]
    ) -> AsyncGenerator[list[Result | KdpError], None]:
        try:
            with anyio.fail_after(self._timeout_s):
                stream = await self._connect()
            async with stream:
                with anyio.fail_after(self._timeout_s):
                    await _send(stream, exchange.request(self._headers))
                while True:
                    with anyio.fail_after(self._silence_s):
                        exchange.feed(await _receive(stream))
                    yield exchange.take_lines()
        except FAILURES as error:
            raise self._unreachable(error) from None

    async def _connect(self) -> ByteStream:
        if isinstance(self._address, str):
            return await anyio.connect_unix(self._address)
        try:
            return await anyio.connect_tcp(*self._address)
        except OSError as error:
            raise error.__cause__ or error from None  # anyio wraps the refusal.

    async def _carry(self, exchange: Exchange[Result], stream: ByteStream) -> Result:
        try:
            await _send(stream, exchange.request(self._headers))
            while not exchange.complete:
                exchange.feed(await _receive(stream))
        finally:
            if exchange.reusable:
                self._idle.append(stream)
            else:
                await anyio.aclose_forcefully(stream)
        return exchange.result()


async def _send(stream: ByteStream, data: bytes) -> None:
    try:
        await stream.send(data)
    except anyio.BrokenResourceError as error:
        raise ConnectionResetError from error


async def _receive(stream: ByteStream) -> bytes:
    try:
        return await stream.receive(READ_BYTES)
    except (anyio.EndOfStream, anyio.BrokenResourceError) as error:
        raise ConnectionResetError from error
