"""Mocks of the servers that cannot be installed, each with the habits that its original shows."""

from contextlib import contextmanager
from dataclasses import dataclass
from urllib.parse import urlencode

import shapely

from tests.support.faulty_provider import faulty_provider


@dataclass(frozen=True)
class Dialect:
    counts: str = "all"  # Or "none", or "last page": only that page has a count, of itself.
    links: bool = True
    offsets: bool = True
    link_path: str = "/collections/places/items"
    link_keeps_bbox: bool = True
    refuses_high_limit: int | None = None  # The status with which it does.
    decimals: int | None = None
    numbers_rows: bool = False  # A feature's id is its place among those that match.


DIALECTS = {
    "standard": Dialect(),
    "pg_featureserv": Dialect(counts="none", links=False),
    "arcgis_online": Dialect(counts="last page"),
    "geoserver": Dialect(link_path="/collections/town:places/items", decimals=8),
    "like_mapserver": Dialect(link_keeps_bbox=False, decimals=6),
    "like_tipg": Dialect(refuses_high_limit=422, numbers_rows=True),
    "counts_without_links": Dialect(links=False),
}
# It gives no more than its first page by any means, so it cannot serve a crowded spot.
FIRST_PAGE_ONLY = Dialect(counts="none", links=False, offsets=False)


@contextmanager
def mock_server(features, page, dialect, before_reply=lambda features: None):
    """Yield the mock. `before_reply` may change the list of features."""
    with faulty_provider() as mock:

        def respond(request):
            before_reply(features)
            if request.path.partition("?")[0] not in (Dialect.link_path, dialect.link_path):
                request.send({"code": "NotFound", "description": "No such collection"}, 404)
            elif dialect.refuses_high_limit and int(request.params.get("limit", 0)) > page:
                request.send({"detail": [{"msg": "Too high"}]}, dialect.refuses_high_limit)
            else:
                request.send(_page(features, page, dialect, request.params, mock.origin))

        mock.respond = respond
        yield mock


def _page(features, page, dialect, params, origin):
    box = [float(edge) for edge in params.get("bbox", "-180,-90,180,90").split(",")]
    matched = [feature for feature in features if touches(feature["geometry"], box)]
    start = int(params.get("offset", 0)) if dialect.offsets else 0
    end = start + min(page, int(params.get("limit", 10)))
    shown = matched[start:end]
    if dialect.numbers_rows:
        shown = [feature | {"id": row} for row, feature in enumerate(shown, start + 1)]
    if dialect.decimals:
        shown = [_rounded(feature, dialect.decimals) for feature in shown]
    body = {"type": "FeatureCollection", "features": shown, "numberReturned": len(shown)}
    if dialect.counts == "all":
        body["numberMatched"] = len(matched)
    elif dialect.counts == "last page" and end >= len(matched):
        body["numberMatched"] = len(shown)
    if dialect.links and end < len(matched):
        kept = {k: v for k, v in params.items() if k != "bbox" or dialect.link_keeps_bbox}
        href = f"{origin}{dialect.link_path}?{urlencode(kept | {'offset': end})}"
        body["links"] = [{"rel": "next", "type": "application/geo+json", "href": href}]
    return body


def touches(geometry, box):
    """Decide it without the code under test."""
    if geometry["type"] == "Point":
        x, y = geometry["coordinates"]
        return box[0] <= x <= box[2] and box[1] <= y <= box[3]
    return shapely.geometry.shape(geometry).intersects(shapely.box(*box))


def _rounded(feature, decimals):
    def short(value):
        return list(map(short, value)) if isinstance(value, list) else round(value, decimals)

    geometry = feature["geometry"]
    return feature | {"geometry": geometry | {"coordinates": short(geometry["coordinates"])}}
