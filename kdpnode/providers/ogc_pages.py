"""Read the pages of an OGC API Features response."""

import re
from typing import Annotated, Any

import httpx
import msgspec

from kdpnode.geometry.features import Geometry
from kdpnode.providers.ogc_urls import next_page_url
from kdpnode.providers.parsing import off_loop
from kdpnode.providers.provider import TooLarge
from kdpnode.providers.replies import BAD_JSON, Reply
from kdpnode.providers.service import MAX_BYTES, MAX_FEATURES
from kdpnode.providers.session import FetchSession

MAX_EMPTY_PAGES = 10


class Item(msgspec.Struct, gc=False):
    geometry: Geometry | None = None
    properties: dict[str, Any] | None = None
    id: str | int | float | None = None


class _Content(msgspec.Struct, gc=False):
    geometry: msgspec.Raw = msgspec.Raw()
    properties: msgspec.Raw = msgspec.Raw()


class _Link(msgspec.Struct):
    href: str = ""
    rel: str | None = None
    type: str | None = None


class Page(msgspec.Struct, rename="camel"):
    features: list[msgspec.Raw]
    links: list[_Link] | None = None
    # Text, such as "unknown", is no count.
    number_matched: Annotated[int, msgspec.Meta(ge=-(2**63), le=2**63 - 1)] | str | None = None
    number_returned: int | None = None

    @property
    def next_href(self) -> str | None:
        links = [link for link in self.links or () if link.rel == "next"]
        links.sort(key=lambda link: link.type != "application/geo+json")  # One for each format.
        return links[0].href if links else None

    @property
    def total(self) -> int | None:
        """Return how many features match, unless the server has counted this page alone."""
        count, size = self.number_matched, len(self.features)
        if not isinstance(count, int) or count < size or (count == size and self.next_href):
            return None
        return count

    @property
    def is_whole(self) -> bool:
        """Say whether a first page shows by itself that it is the only one."""
        return not self.next_href and (self.total or 0) == len(self.features)


ITEM = msgspec.json.Decoder(Item)
_PAGE = msgspec.json.Decoder(Page)


async def request_items(
    session: FetchSession, url: httpx.URL, headers: dict[str, str] | None = None
) -> Reply:
    # QGIS Server refuses a box whose commas are percent-encoded.
    query = re.sub(rb"\bbbox=[^&]*", lambda bbox: bbox[0].replace(b"%2C", b","), url.query)
    return await session.request(url.copy_with(query=query or None), headers=headers)


def same_places(a: list[msgspec.Raw], b: list[msgspec.Raw]) -> bool:
    """Ignore ids: for a table with no key, GeoServer makes new ones up for each reply."""

    def content(record: msgspec.Raw) -> object:
        try:
            return msgspec.json.decode(record, type=_Content)
        except BAD_JSON:
            return record

    return a == b or list(map(content, a)) == list(map(content, b))


async def read_page(reply: Reply) -> Page:
    page: Page = await off_loop(reply.decode, _PAGE)
    if page.number_returned not in (None, len(page.features)):
        raise reply.service.failure("sent a page with more or fewer places than it announced")
    return page


async def read_all_pages(
    session: FetchSession, url: httpx.URL, first: Page, max_pages: int
) -> list[msgspec.Raw]:
    """Follow `next` links from the first page, which `url` gave, or else step `offset`.

    The result is no snapshot: a change between two pages can shift a feature out of both.
    """
    records, page, page_url = list(first.features), first, url
    page_size, empty_pages = len(records), 0
    for _ in range(max_pages + 1):
        if page.next_href:
            page_url = next_page_url(session.service, url, page.next_href)
        elif len(records) != first.total and len(page.features) >= max(page_size, 1):
            page_url = url.copy_set_param("offset", len(records))
        else:
            return records
        reply = await request_items(session, page_url)
        if reply.status in (400, 422) and not page.next_href:
            raise TooLarge("the server cuts its replies short, and gives no further pages")
        page = await read_page(reply)
        if page.features and page.features == first.features:
            raise TooLarge("the server cuts its replies short, and repeats the first page")
        records += page.features
        if (empty_pages := empty_pages + (not page.features)) > MAX_EMPTY_PAGES:
            raise session.service.failure("sent pages that never end")
        if len(records) > MAX_FEATURES or sum(map(len, records)) > MAX_BYTES:
            break
    raise TooLarge("there are too many pages")
