"""The URLs of a collection of OGC API Features."""

import re
from contextlib import suppress

import httpx

from kdpnode.providers.service import Service

_PASTED_ENDING = re.compile(r"(/collections/[^/]+?)(\.html|\.json|/items(\.\w+)?(/[^/]*)?)?$")
# What a browser's address bar may hold, and would change which places come back, or how.
_PASTED_PARAMETER = re.compile(
    "bbox(-crs)?|crs|limit|offset|startindex|page|cursor|resulttype|skipgeometry", re.IGNORECASE
)


def collection_url(pasted: str) -> httpx.URL:
    """Return the collection's own URL, given that of its page, its items or one item."""
    url = httpx.URL(pasted)
    path = url.raw_path.partition(b"?")[0].decode().rstrip("/")
    if "/collections/" in path:
        path = _PASTED_ENDING.sub(r"\1", path)
    else:
        path = re.sub(r"/items(\.\w+)?$", "", path)
    kept = [
        (name, value)
        for name, value in url.params.multi_items()
        if not _PASTED_PARAMETER.fullmatch(name) and (name != "f" or value.lower().endswith("json"))
    ]
    return url.copy_with(path=path, params=kept, fragment=None)


def items_url(collection: httpx.URL) -> httpx.URL:
    path = collection.raw_path.partition(b"?")[0].decode().rstrip("/")
    return collection.copy_with(path=f"{path}/items")


def next_page_url(service: Service, first: httpx.URL, href: str) -> httpx.URL:
    """Resolve a `next` link so that it stays within the charter's URL, and the first page's box.

    GeoServer's link names the collection differently, and a server behind a proxy may give its
    inner address, so then only the link's query is used. MapServer's link drops `bbox`.
    """
    with suppress(httpx.InvalidURL, ValueError):
        url = first.join(href)
        if not service.covers(url):
            url = first.copy_with(query=url.query)
        lost = {name: value for name, value in first.params.items() if name not in url.params}
        return url.copy_merge_params(lost) if lost else url
    raise service.failure("sent a next link that is not a URL")
