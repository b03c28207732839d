"""What each route accepts, refuses and answers."""

import re
from pathlib import Path

import jsonschema
import pytest
import trio
from hypothesis import given, settings
from hypothesis import strategies as st

from kdpnode import errors
from kdpnode.api import problems
from kdpnode.api.requests import query_from_parameters
from kdpnode.schema import Near, Query
from tests.api.served import a_status, exchange, request
from tests.support.programs import require


async def test_plain_curl_works(api):
    curl = [*require("curl"), "-sf", "--unix-socket", api.home.socket, "-X", "PUT", "-d"]
    await trio.run_process([*curl, '{"lat": -33.87, "lon": 151}', "http://localhost/v1/position"])
    assert api.node.moves == [(-33.87, 151, None)]


@pytest.mark.parametrize(
    ("path", "body", "cause"),
    [
        ("position", b'{"lat": 91.9123, "lon": 116.4567}', "$.lat"),
        ("position", b'{"lat": "39.9123", "lon": 116.4567}', "$.lat"),
        ("position", b'{"lat": 1e999, "lon": 116.4567}', "$.lat"),
        ("position", b'{"lat": NaN, "lon": 116.4567}', "not valid JSON"),
        ("position", b'{"39.9123": 116.4567}', "unknown field"),
        ("position", b'{"lat": 39.9123, "lng": 116.4567}', "'lng'"),
        ("position", b'{"lat": 39.9123, "lon": 116.4567, "ttl_s": 0}', "$.ttl_s"),
        ("position", b'{"lat": 0, "lon": 0}', "no fix"),
        ("position?ttl_s=5", b'{"lat": 39.9123, "lon": 116.4567}', "no parameters"),
        ("position", b"lat=39.9123&lon=116.4567", "not valid JSON"),
        ("query", b"", "not valid JSON"),
        ("query", b"{}", "within_m, nearest or both"),
        ("query", b'{"within_m": 50001}', "50000"),
        ("query", b'{"within_m": 1, "lat": 39.9123}', "'lat'"),
        ("query", b'{"within_m": 1, "filter": {"Lat": "39.9123"}}', "no coordinates"),
        ("query", b'{"within_m": 1, "filter": {"at": "39.9123, 116.4567"}}', "no coordinates"),
        ("query", b'{"within_m": 1, "filter": {"a": "\xff"}}', "UTF-8"),
        ("query", b'{"within_m": 1, "text": "39.9123,116.4567"}', "no coordinates"),
        ("query", b'{"within_m": 1, "near": {"lat": 99.9123, "lon": 116.4567}}', "$.near.lat"),
        pytest.param("query", b'{"along": {"a":' + b"[" * 100_000, "too deeply", id="deep line"),
        pytest.param("query", b'{"filter": {"a":' + b"[" * 100_000, "`str`", id="nested"),
    ],
)
async def test_a_bad_body_is_refused_by_cause_and_not_repeated(api, path, body, cause):
    reply = await exchange(api, request("POST" if path == "query" else "PUT", f"/v1/{path}", body))
    assert reply.problem == "bad-request"
    assert cause in reply.json["detail"]
    assert not re.search(rb"9123|4567", reply.body)
    assert api.node.moves == api.node.queries == []


@pytest.mark.parametrize(
    "spelling",
    [
        "shop=tea+room",
        "filter.shop=tea%20room",
        "filter[shop]=tea+room",
        "filter%5Bshop%5D=tea+room",
        "filter=shop=tea+room",
        "filter=shop:tea+room",
        "filter=%7B%22shop%22:%22tea+room%22%7D",
        "shop=tea+room&filter.shop=tea+room",
    ],
)
async def test_parameters_spell_a_filter_in_the_usual_ways(api, spelling):
    await exchange(api, request("GET", f"/v1/query?{spelling}&within_m=500&nearest=3&explain"))
    assert api.node.queries == [
        Query(filter={"shop": "tea room"}, within_m=500, nearest=3, explain=True)
    ]


@pytest.mark.parametrize(
    ("parameters", "cause"),
    [
        ("shop=tea&filter.shop=milk", "twice"),
        ("nearest=2", "twice"),
        ("filter=addr:city:Paris", "one NAME=VALUE"),
        ("filter=a=b,c=d", "one NAME=VALUE"),
        ("within=1km", "not an option"),
        ("Within-M=1000", "not an option"),
        ("offset=5", "not an option"),
        ("page=1", "not an option"),
        ("q=pizza", "not an option"),
        ("open_now=true", "not an option"),
        ("stars>=4", "cannot read the condition"),
        ("name=stock*", "no patterns"),
        ("near=99.9123,116.4567", "latitude"),
        ("access_token=abc", "not an option"),
        ("39.9123,116.4567", "not an option"),
        ("lat=39.9123&lon=116.4567", "no coordinates"),
        ("ll=39.9123,116.4567", "no coordinates"),
        ("within_m=nan", "$.within_m"),
        ("shop=%ff", "UTF-8"),
    ],
)
async def test_doubtful_parameters_are_refused(api, parameters, cause):
    reply = await exchange(api, request("GET", f"/v1/query?nearest=1&{parameters}"))
    assert cause in reply.json["detail"]
    assert b"9123" not in reply.body
    assert api.node.queries == []


def test_every_way_of_asking_fits_in_a_url():
    query = query_from_parameters(
        b"cuisine=pizza|kebab&shop=*&wheelchair!=no&name~stock&where=a.b%3Dc&filter.sign=*"
        b"&text=food&open_at=now&near=60.17,24.94&max_age_s=60&nearest=2&describe"
    )
    assert query == Query(
        filter={"sign": "*"},
        where=["cuisine=pizza|kebab", "shop=*", "wheelchair!=no", "name~stock", "a.b=c"],
        text="food",
        open_at="now",
        near=Near(60.17, 24.94),
        max_age_s=60,
        nearest=2,
        describe=True,
    )
    line = query_from_parameters(
        b'nearest=1&along={"type":"LineString","coordinates":[[1,2],[3,4]]}'
    )
    assert line.along["coordinates"] == [[1, 2], [3, 4]]


@pytest.mark.parametrize(
    ("method", "target", "body"),
    [
        ("GET", "/v1/position?lat=39.9123&lon=116.4567", b""),
        ("GET", "/v1/query?nearest=1", b'{"text": "pizza"}'),
        ("POST", "/v1/query?text=pizza", b'{"nearest": 1}'),
        ("GET", "/v1/point?lat=39.9123&lon=116.4567", b""),
        ("GET", "/v1/categories?amenity", b""),
    ],
)
async def test_what_a_route_would_ignore_is_refused(api, method, target, body):
    reply = await exchange(api, request(method, target, body))
    assert reply.problem == "bad-request" and b"9123" not in reply.body
    assert api.node.moves == api.node.queries == api.node.calls == []


def test_a_prefix_frees_a_property_named_like_an_option():
    query = query_from_parameters(b"nearest=1&filter.provider=x&filter=addr:city=Paris")
    assert (query.provider, query.filter) == (None, {"provider": "x", "addr:city": "Paris"})


WORDS = ["filter", "nearest", "within_m", "explain", "%ff", "%00", "é", *'=&.[]{}":1a']


@settings(derandomize=True, deadline=None, database=None)
@given(st.lists(st.sampled_from(WORDS), max_size=12))
def test_any_parameters_give_a_query_or_a_refusal(words):
    try:
        query = query_from_parameters(("nearest=1&" + "".join(words)).encode())
    except errors.BadInput:
        return
    assert query.nearest == 1 and "" not in query.filter


async def test_openapi_describes_every_route_and_its_replies(api):
    document = (await exchange(api, request("GET", "/v1/openapi.json"))).json
    assert {path: {m.upper() for m in methods} for path, methods in document["paths"].items()} == {
        path: set(methods) for path, methods in api.routes.items()
    }
    for method, target, body in [
        ("get", "/v1/status", b""),
        ("get", "/v1/query?nearest=1", b""),
        ("post", "/v1/query", b'{"within_m": 5, "explain": true}'),
        ("post", "/v1/query", b"{}"),
        ("get", "/v1/categories", b""),
        ("get", "/v1/point", b""),
        ("get", "/v1/atlas", b""),
        ("delete", "/v1/atlas", b'{"selection": {"natural": null}}'),
        ("put", "/v1/charter", b"signed"),
    ]:
        reply = await exchange(api, request(method.upper(), target, body))
        responses = document["paths"][target.partition("?")[0]][method]["responses"]
        content = responses.get(str(reply.status), responses["default"])["content"]
        schema = content[reply.headers["content-type"]]["schema"]
        validator = jsonschema.Draft202012Validator(schema | {"components": document["components"]})
        validator.validate(reply.json)
        assert not validator.is_valid({})


async def test_metrics_are_well_formed_and_say_nothing_of_place(api):
    text = (await exchange(api, request("GET", "/metrics"))).body.decode()
    samples = [line.split(" ") for line in text.splitlines() if not line.startswith("#")]
    assert len(dict(samples)) == len(samples)
    assert dict(samples).items() >= {("kdp_ready", "1"), ("kdp_lookups_total", "7")}
    assert "# TYPE kdp_lookups_total counter" in text and "# TYPE kdp_tiles_cached gauge" in text
    assert dict(samples)["kdp_atlas_progress_ratio"] == "0.25"
    assert not re.search(r"39\.9|116\.4|35f05a|abab|cdcd|192\.0", text)

    api.node.shown = a_status(position=None, hidden_among=None, atlas=None)
    text = (await exchange(api, request("GET", "/metrics"))).body.decode()
    assert "kdp_position_fresh 0" in text and "kdp_hidden_among" not in text


def test_every_problem_type_is_documented():
    manual = (Path(__file__).parents[2] / "docs" / "querying.md").read_text()
    for kind in [*vars(errors).values(), *vars(problems).values()]:
        if isinstance(kind, type) and issubclass(kind, errors.KdpError):
            assert f"| `{kind.slug}` | {kind.status} |" in manual
