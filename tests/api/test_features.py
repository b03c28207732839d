"""OGC API - Features, over a plain list of places."""

import json
from urllib.parse import urlsplit

import pytest

from kdpnode.api.features import MAX_LIMIT, Collection, Page, feature_routes
from kdpnode.api.http import Request
from kdpnode.api.routing import dispatch
from kdpnode.geometry.features import Feature
from kdpnode.geometry.sphere import Box

ITEMS = "/ogc/collections/my%20places/items"
PLACES = [
    Feature(id=f"node/{n}", geometry={"type": "Point", "coordinates": [n, 0]}, properties={})
    for n in range(5)
]


class Listed:
    def __init__(self):
        self.searches = []

    async def collections(self):
        return [Collection("my places", extent=Box(0, 0, 4, 0))]

    async def items(self, collection, search):
        self.searches.append(search)
        return Page(PLACES[search.offset :][: search.limit], len(PLACES), "v1")

    async def item(self, collection, id):
        return next((place for place in PLACES if place.id == id), None)


async def get(url, source=None, **headers):
    parts = urlsplit(url)
    sent = {name.replace("_", "-").encode(): value.encode() for name, value in headers.items()}
    request = Request("GET", parts.path, parts.query.encode(), {b"host": b"kdp.example.org"} | sent)
    response = await dispatch(feature_routes("/ogc", source or Listed()), request)
    return response.status, json.loads(response.body or "null")


def link(document, rel):
    return next((each["href"] for each in document["links"] if each["rel"] == rel), None)


async def test_links_lead_from_the_landing_page_through_every_place():
    source = Listed()
    _, landing = await get("/ogc", x_forwarded_proto="https")
    assert link(landing, "data") == "https://kdp.example.org/ogc/collections"
    for rel in "self", "service-desc", "conformance":
        assert (await get(link(landing, rel)))[0] == 200
    (collection,) = (await get(link(landing, "data")))[1]["collections"]
    assert collection["extent"]["spatial"]["bbox"] == [[0, 0, 4, 0]]

    url, ids = link(collection, "items") + "?f=json&limit=2&bbox=170,-1,5,1&shop=a%26b", []
    while url:
        _, page = await get(url, source)
        ids += [place["id"] for place in page["features"]]
        url = link(page, "next")
    assert ids == [place.id for place in PLACES] and page["numberMatched"] == 5
    assert source.searches[-1].boxes == (Box(170, -1, 180, 1), Box(-180, -1, 5, 1))
    assert source.searches[-1].filter == {"shop": "a&b"}


async def test_a_large_limit_is_clamped_and_an_unchanged_page_is_not_sent():
    source = Listed()
    assert await get(f"{ITEMS}?limit=999999", source, if_none_match='W/"v1"') == (304, None)
    assert source.searches[0].limit == MAX_LIMIT
    assert (await get(ITEMS, if_none_match='"v0"'))[0] == 200


async def test_one_place_is_found_by_its_id():
    assert (await get(f"{ITEMS}/node%2F3"))[1]["geometry"]["coordinates"] == [3, 0]
    for path in f"{ITEMS}/node%2F9", "/ogc/collections/other/items", "/ogc/nothing":
        assert (await get(path))[0] == 404


@pytest.mark.parametrize(
    "parameter",
    [
        "bbox=1,2,3",
        "bbox=0,91.5,1,92",
        "bbox=nan,0,1,1",
        "limit=0",
        "offset=-1",
        "f=html",
        "page=2",
    ],
)
async def test_a_bad_parameter_is_refused(parameter):
    status, problem = await get(f"{ITEMS}?{parameter}")
    assert status == 400 and parameter.partition("=")[0] in problem["detail"]
