"""Fetch places from a collection of OGC API Features, part 1.

One reply is a snapshot, and several pages are not. So a box is accepted in one of three ways:

1. One page holds as many features as the server says match.
2. One page has no count, but the server shows that it would have sent a longer one.
3. A few pages are read twice, with their breaks in different places, and both readings agree.

Otherwise the box is too large, and its parts are asked for. The server is sent only the box: it
would not find `cafe` in `bar;cafe`, and it may compare numbers and booleans as text.
"""

from contextlib import suppress
from functools import partial

import httpx
import msgspec

from kdpnode.errors import BadInput
from kdpnode.geometry.features import Feature, Selection
from kdpnode.geometry.shapes import bounding_box, touches
from kdpnode.geometry.sphere import Box
from kdpnode.providers.ogc_pages import (
    ITEM,
    Page,
    read_all_pages,
    read_page,
    request_items,
    same_places,
)
from kdpnode.providers.ogc_urls import collection_url, items_url
from kdpnode.providers.parsing import off_loop, parse_features
from kdpnode.providers.provider import Fetched, TooLarge
from kdpnode.providers.replies import BAD_JSON, Reply, conditional_headers
from kdpnode.providers.service import Access, HttpPolicy, Service
from kdpnode.providers.session import FetchSession, open_session
from kdpnode.providers.text import box_text
from kdpnode.search.scope import selects
from kdpnode.tiles.cut import LARGE_KEPT_BYTES, widened
from kdpnode.tiles.lines import check_depth, check_size
from kdpnode.tiles.part import digest
from kdpnode.tiles.shelf import Shelf

POLICY = HttpPolicy(accept="application/geo+json, application/json;q=0.9", min_wait_s=1)

# The standard has a server clamp a limit that is too high, but tipg and QGIS Server refuse it.
LIMITS = (10_000, 5_000, 2_000, 1_000, 500, 200, 100, 50, 20, 10)
# Servers select by true coordinates and print rounded ones, to as few as four decimals. A place
# is where it is printed, so the request reaches this much further.
PADDING_DEG = 0.00006
# Paging is for boxes that would otherwise become needlessly small tiles.
FEW_PAGES, FEW_FEATURES = 8, 200
MAX_PAGES = 200  # Of a box that splitting cannot thin out.
SMALLEST_SPLIT_DEG = 0.0005  # About 50 m. Below it, the padding is much of each part.
_NEAR_DEG = 0.01  # A server that reprojects a box selects somewhat beyond it.
_SAMPLE = 20  # Features that show whether splitting would help.
LARGE_RECORD_BYTES = 64 << 10

_large_lately = Shelf(LARGE_KEPT_BYTES)


class OgcProvider:
    at_once = 6

    def __init__(self, name: str, url: str, access: Access) -> None:
        self.service = Service(name, collection_url(url), POLICY, access)
        self.items = items_url(self.service.root)
        self._limit: int | None = LIMITS[0]

    async def fetch(
        self, selection: Selection, box: Box, validator: str | None = None
    ) -> Fetched | None:
        asked = _padded(box)
        url = self.items.copy_set_param("bbox", ",".join(box_text(asked)))
        headers = conditional_headers(validator)
        async with open_session(self.service) as session:
            reply = await self._first_reply(session, url, headers)
            if headers and reply.status == 304:
                return None
            page = await read_page(reply)
            if page.is_whole or await self._is_below_cap(session, page):
                records = page.features
            else:
                records = await self._split_or_page(session, reply.url, page, asked)
        parse = partial(parse_features, records, partial(_parse, selection, box))
        # An unchanged page says nothing of what lies beyond it.
        return Fetched(parse, validator=reply.validator() if page.is_whole else None)

    async def _first_reply(
        self, session: FetchSession, url: httpx.URL, headers: dict[str, str]
    ) -> Reply:
        """Ask for as long a page as the server accepts, and remember that limit."""

        async def ask(limit: int | None) -> Reply:
            limited = url.copy_set_param("limit", limit) if limit else url
            return await request_items(session, limited, headers)

        tried = self._limit
        reply = await ask(tried)
        if tried is None or not _refused(reply):
            return reply
        if (unlimited := await ask(None)).status not in (200, 304):
            return unlimited  # The limit was not the cause.
        for limit in LIMITS[LIMITS.index(tried) + 1 :]:
            if not _refused(reply := await ask(limit)):
                self._limit = limit
                return reply
        self._limit = None
        return unlimited

    async def _is_below_cap(self, session: FetchSession, page: Page) -> bool:
        """Say whether a page with no count or link is shorter than the server's longest."""
        size = len(page.features)
        if page.next_href or page.total is not None or size >= (self._limit or 0):
            return False
        with suppress(TooLarge):
            reply = await session.request(self.items.copy_set_param("limit", size + 1))
            return not _refused(reply) and len((await read_page(reply)).features) > size
        return False

    async def _split_or_page(
        self, session: FetchSession, url: httpx.URL, first: Page, box: Box
    ) -> list[msgspec.Raw]:
        size = len(first.features)
        boxes = await off_loop(_sample_boxes, first)
        if sum(each is not None and not _is_near(each, box) for each in boxes) > len(boxes) / 2:
            raise self.service.failure(
                "sends places far outside the box that it is asked for: "
                "it ignores bbox, or swaps latitude and longitude"
            )
        if _splitting_helps(boxes, box):
            if (first.total or size) > min(FEW_FEATURES, FEW_PAGES * size):
                raise TooLarge("the places do not fit in one page")
            return await self._read_twice(session, url, first, max_pages=FEW_PAGES)
        try:
            return await self._read_twice(session, url, first, max_pages=MAX_PAGES)
        except TooLarge as error:
            raise self.service.failure(f"cannot give all the places at one spot: {error}") from None

    async def _read_twice(
        self, session: FetchSession, url: httpx.URL, first: Page, *, max_pages: int
    ) -> list[msgspec.Raw]:
        """A feature that is lost at a page break in one reading is inside a page in the other."""
        records = await read_all_pages(session, url, first, max_pages)
        url = url.copy_set_param("limit", max(1, len(first.features) - 1))
        second = await read_page(await request_items(session, url))
        again = await read_all_pages(session, url, second, 2 * max_pages)
        if (
            not await off_loop(same_places, records, again)
            or len({first.total, second.total} - {None}) > 1
        ):
            raise TooLarge("its data changed between two pages")
        if first.total not in (None, len(records)):
            raise self.service.failure(f"announced {first.total} places and sent {len(records)}")
        return records


def _parse(selection: Selection, box: Box, record: msgspec.Raw) -> Feature | None:
    large = len(record) > LARGE_RECORD_BYTES
    feature = (_read_large if large else _read)(bytes(record))
    # Tiles list a large shape wherever its box is, so its edges need no test here.
    if feature and selects(selection, feature.properties):
        return feature if large or touches(feature.geometry, box) else None
    return None


def _read(text: bytes) -> Feature | None:
    item = ITEM.decode(text)
    if not item.geometry:
        return None
    check_size(text)
    check_depth(text)
    return Feature(id=item.id, geometry=item.geometry, properties=item.properties or {})


def _read_large(text: bytes) -> Feature | None:
    """A border comes again in the reply for each box that it meets, and is parsed only once."""
    feature: Feature | None = _large_lately.get(name := digest(text))
    if feature is None and (feature := _read(text)):
        bounding_box(feature.geometry)  # Raises if it is malformed.
        if len(text) <= LARGE_KEPT_BYTES:
            _large_lately.put(name, feature, len(text))
    return feature


def _refused(reply: Reply) -> bool:
    return reply.status in (400, 422)


def _padded(box: Box) -> Box:
    return Box(
        max(-180, box.west - PADDING_DEG),
        max(-90, box.south - PADDING_DEG),
        min(180, box.east + PADDING_DEG),
        min(90, box.north + PADDING_DEG),
    )


def _sample_boxes(page: Page) -> list[Box | None]:
    """Return the bounds of some features. One with no usable geometry may match any box."""

    def bounds(record: msgspec.Raw) -> Box | None:
        with suppress(BadInput, *BAD_JSON):
            return bounding_box(ITEM.decode(record).geometry or {})
        return None

    return [bounds(record) for record in page.features[:: 1 + len(page.features) // _SAMPLE]]


def _splitting_helps(boxes: list[Box | None], box: Box) -> bool:
    """It does not if the box is tiny, or most features would come back for most of its parts."""
    width, height = box.east - box.west, box.north - box.south
    small = [b for b in boxes if b and (b.east - b.west < width or b.north - b.south < height)]
    return height > SMALLEST_SPLIT_DEG and len(small) > len(boxes) / 4


def _is_near(a: Box, b: Box) -> bool:
    b = widened(b, _NEAR_DEG)
    return a.west <= b.east and b.west <= a.east and a.south <= b.north and b.south <= a.north
