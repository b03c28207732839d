"""The blocking client, and the async one under both trio and asyncio, against the real server."""

import asyncio
import inspect
from datetime import datetime
from functools import partial
from types import SimpleNamespace

import numpy as np
import pytest
import trio
from trio.testing import wait_all_tasks_blocked

from kdpnode import errors
from kdpnode.api import http
from kdpnode.client import AsyncClient, Client, NodeUnreachable
from kdpnode.schema import LayerRequest, Near, Query
from tests.api.served import a_status, an_answer, read_to_end
from tests.support.waiting import PATIENCE_S


@pytest.fixture(params=["blocking", "trio", "asyncio"])
async def connect(request):
    """Make clients of each kind that a trio test can drive in one way: `await call(name, ...)`."""
    loop, made = asyncio.new_event_loop(), []

    async def call(client, name, *args, **options):
        method = partial(getattr(client, name), *args, **options)
        if not inspect.iscoroutinefunction(method):
            return await trio.to_thread.run_sync(method)
        if request.param == "asyncio":
            return await trio.to_thread.run_sync(loop.run_until_complete, method())
        return await method()

    def make(*args, **options):
        made.append((Client if request.param == "blocking" else AsyncClient)(*args, **options))
        return partial(call, made[-1])

    yield make
    for client in made:
        await call(client, "close" if request.param == "blocking" else "aclose")
    loop.close()


@pytest.mark.parametrize("way", ["home", "socket", "url"])
async def test_every_call_works_over_one_connection(api, connect, way, monkeypatch):
    monkeypatch.setattr(http, "MAX_CONNECTIONS", 1)
    ways = {
        "home": {"home": api.home.path},
        "socket": {"socket": api.home.socket},
        "url": {"url": api.url, "token": api.token + "\n"},
    }
    call = connect(**ways[way])
    api.node.names = ["Café"] * 3000  # More than one read's worth.

    assert await call("status") == a_status()
    assert await call("position", np.float64(39.9), np.float32(116.5), ttl_s=60) is None
    assert await call("query", {"a": "茶"}, nearest=3) == an_answer(*api.node.names)
    assert await call("apply_charter", b"\0signed\n") == 2
    assert await call("charter") == b"\0signed\n"
    assert await call("atlas") == a_status().atlas
    layer = LayerRequest(selection={"natural": None}, within_m=500)
    assert (await call("add_layer", layer)).notice == "added"
    assert (await call("remove_layer", layer)).notice == "removed"
    assert (await call("categories", "a&b=茶", provider="osm")).places == 3
    assert (await call("point")).receipt.offset_m == 1800

    assert api.node.calls == [
        ("add", layer),
        ("remove", layer),
        ("categories", "a&b=茶", "osm"),
        ("point", None),
    ]
    assert api.node.moves == [(39.9, 116.5, 60)]
    assert api.node.queries == [Query(filter={"a": "茶"}, nearest=3)]
    assert api.node.charters == [b"\0signed\n"]


async def test_a_query_takes_pythons_own_values_and_the_commands_defaults(api, connect):
    call = connect(api.home)
    line = {"type": "LineString", "coordinates": [[1, 2], [3, 4]]}
    await call("query")
    await call("query", "ice", "shop=*", "cream", open_now=True, near=(np.float32(1.5), 2))
    await call("query", filter={"a": "*"}, where="b!=c", open_at=datetime(2030, 5, 17, 18, 30))
    await call("query", along=SimpleNamespace(__geo_interface__=line), nearest=np.int64(2))
    assert api.node.queries == [
        Query(within_m=1000),
        Query(where=["shop=*"], text="ice cream", open_at="now", near=Near(1.5, 2), within_m=1000),
        Query(filter={"a": "*"}, where=["b!=c"], open_at="2030-05-17T18:30:00", within_m=1000),
        Query(along=line, nearest=2),
    ]
    with pytest.raises(errors.BadInput, match="pair"):
        await call("query", near="Helsinki")


async def test_a_problem_is_raised_as_its_own_error(api, connect):
    call = connect(api.home)
    for kind in (errors.NoPosition, errors.ProviderFailed, errors.TooFewPeers):
        api.node.failure = kind("the cause")
        with pytest.raises(kind, match=r"^the cause$"):
            await call("query", within_m=5)
    with pytest.raises(errors.BadInput, match="lat"):
        await call("position", 91, 0)
    with pytest.raises(errors.KdpError, match="token"):
        await connect(url=api.url, token="wrong")("status")


@pytest.mark.parametrize("number", [np.nan, np.inf, np.float32("nan")])
def test_a_number_that_json_lacks_is_not_sent_as_no_limit(tmp_path, number):
    with pytest.raises(errors.BadInput, match="ttl_s must be a finite"):
        Client(tmp_path).position(1, 2, ttl_s=number)
    with pytest.raises(errors.BadInput, match="within_m must be a finite"):
        Client(tmp_path).query(within_m=number, nearest=3)


async def test_it_reconnects_after_the_server_closed_an_idle_connection(api, connect, mock_clock):
    call = connect(api.home)
    await call("status")
    async with await trio.open_unix_socket(api.home.socket) as later:
        await wait_all_tasks_blocked()
        mock_clock.jump(http.IDLE_TIMEOUT_S)
        await read_to_end(later)  # Once this one is closed, so is the client's.
    await call("query", within_m=5)
    assert len(api.node.queries) == 1


async def test_a_late_answer_is_not_taken_for_the_next(api, connect):
    api.node.hold = trio.Event()
    call = connect(api.home, timeout_s=0.3)
    with pytest.raises(NodeUnreachable, match=r"within 0\.3 s"):
        await call("query", within_m=5)
    api.node.hold.set()
    call.args[0]._timeout_s = PATIENCE_S  # Only the first call is meant to run out of time.
    assert await call("status") == a_status()


async def test_no_node_is_a_clear_error(tmp_path, connect):
    with trio.socket.socket() as unused:
        await unused.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{unused.getsockname()[1]}"
        for call in connect(tmp_path), connect(url=url, token="t"):
            with pytest.raises(NodeUnreachable, match=r"No node is running .* kdp run"):
                await call("status")


async def test_tasks_can_share_a_client(api):
    api.node.hold = trio.Event()
    async with AsyncClient(api.home) as client, trio.open_nursery() as nursery:
        nursery.start_soon(partial(client.query, within_m=5))
        await api.node.asked.wait()
        assert await client.status() == a_status()
        api.node.hold.set()


@pytest.mark.parametrize(
    "options",
    [
        {"url": "http://example.invalid:80", "token": "t"},
        {"url": "http://127.0.0.1:port", "token": "t"},
        {"url": "http://127.0.0.1:80"},
        {"url": "http://127.0.0.1:80", "token": "two\nlines"},
        {"home": "a", "socket": "b"},
    ],
)
def test_a_doubtful_address_is_refused_before_any_connection(options):
    with pytest.raises(errors.BadInput):
        Client(**options)
