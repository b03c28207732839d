"""The atlas as OGC API - Features: one collection for each provider of places."""

from collections.abc import AsyncGenerator
from contextlib import aclosing
from itertools import count

import trio

from kdpnode.api.features import Collection, Page, Search, feature_routes
from kdpnode.api.routing import Routes
from kdpnode.api.served_node import ServedNode
from kdpnode.geometry.features import Feature
from kdpnode.geometry.sphere import Box
from kdpnode.search.scope import selects

SCAN_PAGE = 2000


def ogc_routes(node: ServedNode) -> Routes:
    return feature_routes("/ogc", _AtlasSource(node))


class _AtlasSource:
    def __init__(self, node: ServedNode) -> None:
        self._node = node

    async def collections(self) -> list[Collection]:
        return [
            Collection(provider.name, "The places that this device's atlas holds.")
            for provider in (await self._node.status()).providers
            if provider.kind != "point"
        ]

    async def items(self, provider: str, search: Search) -> Page:
        box = None
        if search.boxes:
            first, last = search.boxes[0], search.boxes[-1]
            box = Box(first.west, first.south, last.east, first.north)
        if not search.filter:
            return Page(*await self._node.in_box(provider, box, search.offset, search.limit))
        selection = tuple(sorted(search.filter.items()))
        page, matched = [], 0
        async for place in self._scan(provider, box):
            if selects(selection, place.properties):
                if search.offset <= matched < search.offset + search.limit:
                    page.append(place)
                matched += 1
        return Page(page, matched)

    async def item(self, provider: str, id: str) -> Feature | None:
        async with aclosing(self._scan(provider, None)) as places:
            async for place in places:
                if place.id is not None and str(place.id) == id:
                    return place
        return None

    async def _scan(self, provider: str, box: Box | None) -> AsyncGenerator[Feature, None]:
        for offset in count(0, SCAN_PAGE):
            places, matched = await self._node.in_box(provider, box, offset, SCAN_PAGE)
            for place in places:
                yield place
            if offset + SCAN_PAGE >= matched:
                return
            await trio.lowlevel.checkpoint()
