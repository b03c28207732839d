"""Check a collection of OGC API Features for the mistakes that are common in setting one up."""

from contextlib import suppress
from dataclasses import replace
from typing import Any

import msgspec

from kdpnode.errors import ProviderFailed
from kdpnode.geometry.sphere import Box
from kdpnode.providers.ogc import OgcProvider
from kdpnode.providers.ogc_pages import ITEM, Page, read_page, request_items
from kdpnode.providers.provider import TooLarge
from kdpnode.providers.replies import BAD_JSON
from kdpnode.providers.session import open_session
from kdpnode.providers.text import box_text

SAMPLE = 10
MAX_NAMES = 8
_SMALL_DEG = 0.001


class _Collection(msgspec.Struct):
    id: str


class _Collections(msgspec.Struct):
    collections: list[_Collection]


async def try_collection(provider: OgcProvider, region: Box | None) -> str:
    """Return what the collection holds, or raise `ProviderFailed` with the likely cause."""
    failure = provider.service.failure
    try:
        page = await _sample(provider)
    except ProviderFailed as error:
        if not (names := await _collections_nearby(provider)):
            raise
        raise ProviderFailed(
            f"{error}. The URL must end in /collections/NAME, and this server has: {names}"
        ) from None
    if not page.features:
        raise failure("has no data at all: its collection is empty")
    if not (vertices := _vertices(page)):
        raise failure("sends features with no geometry: check its coordinate columns")
    if not (valid := [(x, y) for x, y in vertices if abs(x) <= 180 and abs(y) <= 90]):
        if all(abs(x) <= 90 and abs(y) <= 180 for x, y in vertices):
            raise failure("has swapped axes: GeoJSON puts longitude first")
        raise failure("sends projected coordinates: it must serve longitude and latitude (CRS84)")
    lon, lat = valid[0]
    spot = Box(lon - _SMALL_DEG, lat - _SMALL_DEG, lon + _SMALL_DEG, lat + _SMALL_DEG)
    with suppress(TooLarge):
        fetched = await provider.fetch((), spot)
        if not (fetched and fetched.features):
            raise failure("does not find its own places by bbox: it may have swapped axes")
    where = f"{abs(lat):.0f}°{'NS'[lat < 0]} {abs(lon):.0f}°{'EW'[lon < 0]}"
    if region and not (await _sample(provider, region)).features:
        mirrored = Box(region.south, region.west, region.north, region.east)
        if max(-region.west, region.east) <= 90 and (await _sample(provider, mirrored)).features:
            raise failure("has data there only with swapped axes: check which column is latitude")
        raise failure(f"has no data at all in that 80 km square; its first place is near {where}")
    count = f"It has {page.total:,} place{'s' * (page.total > 1)}. " if page.total else ""
    return f"{count}Its first place is near {where}."


async def _sample(provider: OgcProvider, box: Box | None = None) -> Page:
    url = provider.items.copy_set_param("limit", SAMPLE)
    if box:
        url = url.copy_set_param("bbox", ",".join(box_text(box)))
    async with open_session(provider.service) as session:
        return await read_page(await request_items(session, url))


async def _collections_nearby(provider: OgcProvider) -> str:
    """List the collections, if the URL is a landing page, their list, or a misspelt one of them."""
    root = provider.service.root
    url = root.copy_with(path=root.path.partition("/collections")[0].rstrip("/") + "/collections")
    with suppress(ProviderFailed, TooLarge):
        async with open_session(replace(provider.service, root=url)) as session:
            listed = (await session.request(url)).decode(msgspec.json.Decoder(_Collections))
        names = [collection.id for collection in listed.collections]
        if root.path.rpartition("/")[2] not in names:
            shown = ["".join(filter(str.isprintable, name[:60])) for name in names[:MAX_NAMES]]
            return ", ".join(shown) + (", …" if len(names) > MAX_NAMES else "")
    return ""


def _vertices(page: Page) -> list[tuple[float, float]]:
    """Return one position of each feature, even if it is out of range."""
    vertices = []
    for record in page.features[:SAMPLE]:
        with suppress(*BAD_JSON):
            value: Any = ITEM.decode(record).geometry
            while True:
                match value:
                    case [int() | float() as x, int() | float() as y, *_]:
                        vertices.append((x, y))
                        break
                    case [inner, *_] | {"coordinates": inner} | {"geometries": inner}:
                        value = inner
                    case _:
                        break
    return vertices
