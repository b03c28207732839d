"""Named tokens: made and revoked by `kdp token`, and checked on the loopback port."""

import json
from base64 import b64encode

import pytest
import trio

from kdpnode.api.tokens import parse_origin, tokens_file
from kdpnode.errors import BadInput
from tests.api.served import exchange, read_to_end, request
from tests.support.programs import invoke

PAGE = "http://localhost:8000"
BODIES = {"/v1/position": b'{"lat": 1, "lon": 2}', "/v1/atlas": b"{}", "/v1/charter": b"signed"}


def kdp_token(api, *words):
    api.home.identity_file.touch()
    return invoke("--home", api.home.path, "token", *words)


def create(api, name, *flags):
    return kdp_token(api, "create", name, *flags).stdout.strip()


def basic(credentials):
    return f"Authorization: Basic {b64encode(credentials.encode()).decode()}"


async def ask(api, *headers, method="GET", target="/v1/query?nearest=1"):
    body = b"" if method == "GET" else BODIES.get(target, b"")
    return await exchange(api, request(method, target, body, *headers), web=True)


@pytest.mark.parametrize(
    ("scope", "allowed"),
    [
        (
            "query",
            "GET /v1/query, POST /v1/query, GET /v1/watch, POST /v1/watch, GET /v1/categories, "
            "GET /v1/point, GET /v1/openapi.json",
        ),
        ("position", "PUT /v1/position, POST /v1/owntracks, POST /v1/gpslogger"),
        ("metrics", "GET /metrics"),
    ],
)
async def test_a_scope_opens_its_own_routes_and_no_other(api, scope, allowed):
    header = f"Authorization: Bearer {create(api, 'app', '--scope', scope)}"
    opened = set()
    for path, methods in api.routes.items():
        for method in methods:
            reply = await ask(api, header, method=method, target=path)
            if reply.status == 403:
                assert reply.problem == "wrong-scope"
            else:
                opened.add(f"{method} {path}")
    assert opened == set(allowed.split(", "))
    assert bool(api.node.moves) == (scope == "position")


async def test_a_token_is_shown_once_and_ends_when_revoked(api):
    made = kdp_token(api, "create", "app", "--scope", "query")
    secret = made.stdout.strip()
    assert "can locate this device" in made.stderr
    assert "already a token" in kdp_token(api, "create", "app", "--scope", "metrics").stderr
    listed = kdp_token(api, "list", "--json").stdout
    assert json.loads(listed)[0]["scopes"] == ["query"]
    assert secret not in listed + kdp_token(api, "list").stdout + tokens_file(api.home).read_text()

    header = f"Authorization: Bearer {secret}"
    async with await trio.open_tcp_stream("127.0.0.1", api.port) as watching:
        await watching.send_all(request("GET", "/v1/watch?nearest=1", b"", header))
        seen = b""
        while b"receipt" not in seen:
            seen += await watching.receive_some()
        assert kdp_token(api, "revoke", "app").exit_code == 0
        await ask(api, f"Authorization: Bearer {api.token}", method="PUT", target="/v1/position")
        assert await read_to_end(watching) == b""
    assert (await ask(api, header)).problem == "unauthorized"
    assert kdp_token(api, "revoke", "app").exit_code == 1


async def test_a_token_may_come_as_a_password(api):
    secret = create(api, "app", "--scope", "query")
    for credentials in f"anyone:{secret}", f"{secret}:", f":{api.token}":
        assert (await ask(api, basic(credentials))).status == 200
    for header in basic(f"{secret}:wrong"), basic(":"), "Authorization: Basic ???":
        assert (await ask(api, header)).status == 401
    # A browser would send a remembered password from any page.
    assert (await ask(api, basic(f":{api.token}"), f"Origin: {PAGE}")).problem == "wrong-origin"


async def test_only_a_tokens_own_origins_may_read_with_it(api):
    mine = create(api, "mine", "--scope", "query", "--origin", f"{PAGE}/")
    other = create(api, "other", "--scope", "query")

    async def outcome(origin, token=None, **options):
        headers = [f"Authorization: Bearer {token}"] if token else []
        reply = await ask(api, f"Origin: {origin}", *headers, **options)
        return reply.status, reply.headers.get("access-control-allow-origin")

    assert await outcome(PAGE, method="OPTIONS") == (204, PAGE)
    assert await outcome(PAGE, mine) == (200, PAGE)
    assert await outcome(PAGE, mine, target="/v1/position") == (403, PAGE)
    assert await outcome(PAGE, "wrong") == (401, PAGE)
    assert await outcome(PAGE, other) == (403, None)
    assert await outcome(PAGE, api.token) == (200, None)
    for origin in "http://localhost:8001", "https://localhost:8000", "null":
        assert await outcome(origin, method="OPTIONS") == (403, None)
        assert await outcome(origin, mine) == (403, None)


@pytest.mark.parametrize(
    ("typed", "origin"),
    [
        ("HTTPS://Maps.Example.org:443/", "https://maps.example.org"),
        ("http://[::1]:8000", "http://[::1]:8000"),
        ("https://bücher.example", "https://xn--bcher-kva.example"),
    ],
)
def test_an_origin_is_stored_as_browsers_send_it(typed, origin):
    assert parse_origin(typed) == origin


@pytest.mark.parametrize(
    "typed", ["*", "null", "localhost:8000", "https://*.example.org", "http://a/b", "file:///a"]
)
def test_what_is_not_one_origin_is_refused(typed):
    with pytest.raises(BadInput):
        parse_origin(typed)
