"""Serve collections of places as OGC API - Features, part 1 (core and GeoJSON), from any source."""

import re
from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol
from urllib.parse import quote, unquote, urlencode

import msgspec
from msgspec import Raw, Struct

from kdpnode.api.features_openapi import describe_features
from kdpnode.api.http import Request, Response, Routes
from kdpnode.api.parameters import parameters_of
from kdpnode.api.problems import NotFound
from kdpnode.api.routing import json_response
from kdpnode.errors import BadInput
from kdpnode.geometry.features import Feature
from kdpnode.geometry.sphere import Box

DEFAULT_LIMIT = 1000
MAX_LIMIT = 10_000  # A larger `limit` is clamped, as the standard asks.

GEOJSON = "application/geo+json"
OPENAPI = "application/vnd.oai.openapi+json;version=3.0"
CRS84 = "http://www.opengis.net/def/crs/OGC/1.3/CRS84"
CONFORMANCE = [
    f"http://www.opengis.net/spec/ogcapi-features-1/1.0/conf/{name}"
    for name in ("core", "oas30", "geojson")
]
_COLLECTION_PATH = re.compile(r"/collections/([^/]+)(/items(?:/(.+))?)?")
_UNSUPPORTED = {"filter", "filter-lang", "sortby", "properties", "page", "startindex", "q"}


class Collection(Struct):
    id: str
    description: str = ""
    extent: Box | None = None


class Search(Struct):
    boxes: tuple[Box, ...]  # Empty for everywhere. A box across the antimeridian comes as two.
    filter: dict[str, str]
    offset: int
    limit: int


class Page(NamedTuple):
    features: Sequence[Feature | Raw]
    matched: int
    version: str | None = None  # The ETag. It changes with any match, on this page or another.


class Source(Protocol):
    async def collections(self) -> Sequence[Collection]: ...

    async def items(self, collection: str, search: Search, /) -> Page: ...

    async def item(self, collection: str, id: str, /) -> Feature | Raw | None: ...


def feature_routes(prefix: str, source: Source) -> Routes:
    """`prefix` is empty, or a path such as `/ogc`."""

    async def get(request: Request) -> Response:
        path = request.path.removeprefix(prefix).rstrip("/")
        root = _origin(request) + prefix
        parameters = _without_format(request)
        if not path:
            return json_response(_landing_page(root))
        if path == "/conformance":
            return json_response({"conformsTo": CONFORMANCE})
        if path == "/api":
            document = describe_features(root, DEFAULT_LIMIT, MAX_LIMIT)
            return Response(msgspec.json.encode(document), OPENAPI)
        collections = {collection.id: collection for collection in await source.collections()}
        if path == "/collections":
            described = [_described(root, each) for each in collections.values()]
            return json_response({"collections": described, "links": [_link("self", root + path)]})
        match = _COLLECTION_PATH.fullmatch(path)
        if not match or not (collection := collections.get(unquote(match[1]))):
            raise NotFound(f"there is no such collection; {prefix}/collections lists them")
        if not match[2]:
            return json_response(_described(root, collection))
        if match[3]:
            feature = await source.item(collection.id, unquote(match[3]))
            return _item(root, path, collection, feature)
        search = _search(parameters)
        page = await source.items(collection.id, search)
        headers = (("ETag", f'"{quote(page.version)}"'),) if page.version else ()
        if headers and headers[0][1].encode() in request.headers.get(b"if-none-match", b""):
            return Response(status=304, headers=headers)
        return Response(_page(root + path, parameters, search, page), GEOJSON, headers=headers)

    return {path: {"GET": get} for path in (prefix or "/", f"{prefix}/*")}


def _origin(request: Request) -> str:
    """Return the scheme and host that the client used, which a reverse proxy passes on."""
    scheme = "https" if request.headers.get(b"x-forwarded-proto") == b"https" else "http"
    return f"{scheme}://{request.headers.get(b'host', b'localhost').decode('latin-1')}"


def _without_format(request: Request) -> dict[str, str]:
    parameters = parameters_of(request.query)
    if parameters.pop("f", "json").lower() not in ("json", "geojson", "application/json", GEOJSON):
        raise BadInput("f must be json, the only format here")
    return parameters


def _search(parameters: dict[str, str]) -> Search:
    others = dict(parameters)
    for name in ("crs", "bbox-crs"):
        if others.pop(name, CRS84) != CRS84:
            raise BadInput(f"{name} must be {CRS84}")
    others.pop("datetime", None)  # By the standard, a feature without a time matches every time.
    if unsupported := others.keys() & _UNSUPPORTED:
        raise BadInput(f"{min(unsupported)} is not supported; use bbox, limit, offset or KEY=VALUE")
    boxes = _boxes(others.pop("bbox")) if "bbox" in others else ()
    limit = _whole_number("limit", others.pop("limit", str(DEFAULT_LIMIT)), least=1)
    offset = _whole_number("offset", others.pop("offset", "0"), least=0)
    return Search(boxes, others, offset, min(limit, MAX_LIMIT))


def _whole_number(name: str, text: str, *, least: int) -> int:
    if not re.fullmatch(r"[0-9]{1,18}", text) or int(text) < least:
        raise BadInput(f"{name} must be a whole number, {least} or more")
    return int(text)


def _boxes(text: str) -> tuple[Box, ...]:
    try:
        numbers = [float(part) for part in text.split(",")]
        if len(numbers) == 6:
            del numbers[2::3]  # Heights.
        west, south, east, north = numbers
    except ValueError:
        raise BadInput("bbox must be four numbers: west,south,east,north") from None
    if not (-180 <= west <= 180 and -180 <= east <= 180 and -90 <= south <= north <= 90):
        raise BadInput("bbox is out of range; it is west,south,east,north, with longitude first")
    if west > east:
        return Box(west, south, 180, north), Box(-180, south, east, north)
    return (Box(west, south, east, north),)


def _link(rel: str, href: str, media_type: str = "application/json") -> dict[str, str]:
    return {"rel": rel, "type": media_type, "href": href}


def _landing_page(root: str) -> dict[str, Any]:
    links = [
        _link("self", f"{root}/"),
        _link("service-desc", f"{root}/api", OPENAPI),
        _link("conformance", f"{root}/conformance"),
        _link("data", f"{root}/collections"),
    ]
    return {"title": "kdpnode", "links": links}


def _collection_url(root: str, collection: Collection) -> str:
    return f"{root}/collections/{quote(collection.id, safe='')}"


def _described(root: str, collection: Collection) -> dict[str, Any]:
    url = _collection_url(root, collection)
    described: dict[str, Any] = {
        "id": collection.id,
        "title": collection.id,
        "description": collection.description,
        "itemType": "feature",
        "crs": [CRS84],
        "links": [_link("self", url), _link("items", f"{url}/items", GEOJSON)],
    }
    if collection.extent:
        bbox = [msgspec.structs.astuple(collection.extent)]
        described["extent"] = {"spatial": {"bbox": bbox, "crs": CRS84}}
    return described


def _page(url: str, parameters: dict[str, str], search: Search, page: Page) -> bytes:
    offsets = {"self": search.offset}
    if (end := search.offset + len(page.features)) < page.matched:
        offsets["next"] = end
    links = [
        _link(rel, f"{url}?{urlencode(parameters | {'offset': offset}, safe=',')}", GEOJSON)
        for rel, offset in offsets.items()
    ]
    return msgspec.json.encode(
        {
            "type": "FeatureCollection",
            "numberMatched": page.matched,
            "numberReturned": len(page.features),
            "links": links,
            "features": page.features,
        }
    )


def _item(root: str, path: str, collection: Collection, feature: Feature | Raw | None) -> Response:
    if feature is None:
        raise NotFound("the collection has no feature with that id")
    links = [
        _link("self", root + path, GEOJSON),
        _link("collection", _collection_url(root, collection)),
    ]
    members = msgspec.json.decode(msgspec.json.encode(feature), type=dict[str, Raw])
    return Response(msgspec.json.encode({**members, "links": links}), GEOJSON)
