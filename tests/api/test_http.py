"""The server's limits and guards, met through real sockets."""

import socket
import stat

import pytest
import trio
from trio.testing import wait_all_tasks_blocked

from kdpnode.api import connection, http, parser
from kdpnode.api.loopback import listen_on_loopback, stored_token
from kdpnode.api.unix import listen_on_path
from kdpnode.errors import KdpError
from kdpnode.schema import Query
from tests.api.served import exchange, parse, read_to_end, request
from tests.support.waiting import PATIENCE_S

QUERY = b'{"within_m": 1000}'
HEAD = b"POST /v1/query HTTP/1.1\r\nHost: x\r\n"
BIG = parser.MAX_BODY_BYTES + 1


@pytest.mark.parametrize(
    ("data", "problem"),
    [
        (request("GET", "/v1/position/39.9123,116.4567"), "not-found"),
        (request("DELETE", "/v1/query"), "method-not-allowed"),
        (b"39.9123,116.4567\r\n\r\n", "bad-request"),
        (HEAD + b"39.9123 116.4567\r\n\r\n", "bad-request"),
        (request("GET", "/v1/query?nearest=1&name=é"), "bad-request"),
        (request("CONNECT", "localhost:80"), "bad-request"),
        (request("GET", "/v1/status?" + "a" * parser.MAX_HEAD_BYTES), "headers-too-large"),
        (HEAD + b"X: " + b"a" * parser.MAX_HEAD_BYTES, "headers-too-large"),
        (HEAD + b"Content-Length: %d\r\nExpect: 100-continue\r\n\r\n" % BIG, "body-too-large"),
        (request("PUT", "/v1/charter", bytes(4 * BIG)), "body-too-large"),
        (HEAD + b"Transfer-Encoding: chunked\r\n\r\n%x\r\n" % BIG + bytes(BIG), "body-too-large"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
async def test_a_bad_request_gets_a_problem_and_the_server_carries_on(api, data, problem):
    reply = await exchange(api, data)
    assert reply.problem == problem
    assert b"39.9" not in reply.body
    assert (await exchange(api, request("GET", "/v1/status"))).status == 200


async def test_a_request_that_is_cut_short_is_told_so(api):
    async with await trio.open_unix_socket(api.home.socket) as stream:
        await stream.send_all(request("POST", "/v1/query", QUERY)[:-1])
        await stream.send_eof()
        assert parse(await read_to_end(stream)).problem == "bad-request"


async def test_a_wrong_method_is_told_the_right_ones(api):
    assert (await exchange(api, request("PUT", "/v1/query"))).headers["allow"] == "get, post"


@pytest.mark.parametrize(("path", "status"), [("/v1/status", 200), ("/nothing", 404)])
async def test_head_gets_no_body(api, path, status):
    reply = await exchange(api, request("HEAD", path))
    assert (reply.status, reply.body) == (status, b"")


async def test_a_client_that_waits_to_continue_is_told_to(api):
    async with await trio.open_unix_socket(api.home.socket) as stream:
        await stream.send_all(request("POST", "/v1/query", QUERY, "Expect: 100-continue")[:-18])
        assert (await stream.receive_some()).startswith(b"HTTP/1.1 100 ")
        await stream.send_all(QUERY)
        assert parse(await read_to_end(stream)).status == 200


async def test_pipelined_requests_are_all_answered(api):
    async with await trio.open_unix_socket(api.home.socket) as stream:
        kept_alive = b"GET /v1/status HTTP/1.1\r\nHost: x\r\n\r\n"
        await stream.send_all(kept_alive * 2 + request("GET", "/v1/status"))
        assert (await read_to_end(stream)).count(b"HTTP/1.1 200 OK") == 3


async def test_idle_and_slow_clients_are_cut_off(api, autojump_clock):
    async with await trio.open_unix_socket(api.home.socket) as idle:
        assert await read_to_end(idle) == b""
    assert (await exchange(api, HEAD + b"Content-Length: 9\r\n\r\n{")).problem == "request-timeout"


async def test_a_client_that_stops_reading_loses_its_place(api, monkeypatch, autojump_clock):
    monkeypatch.setattr(http, "MAX_CONNECTIONS", 1)
    api.node.names = ["x" * 4_000_000]  # More than a socket's buffers hold.
    async with await trio.open_unix_socket(api.home.socket) as stalled:
        await stalled.send_all(request("POST", "/v1/query", QUERY))
        await trio.sleep(connection.TRANSFER_TIMEOUT_S - 1)
        assert (await exchange(api, request("GET", "/v1/status"))).problem == "too-many-connections"
        await trio.sleep(2)
        assert (await exchange(api, request("GET", "/v1/status"))).status == 200
        assert len(await read_to_end(stalled)) < 4_000_000


async def test_a_full_port_refuses_and_leaves_the_owner_room(api, monkeypatch):
    monkeypatch.setattr(http, "MAX_CONNECTIONS", 1)
    status = request("GET", "/v1/status")
    async with await trio.open_tcp_stream("127.0.0.1", api.port) as busy:
        await busy.send_all(b"GET /")
        assert (await exchange(api, status, web=True)).problem == "too-many-connections"
        assert (await exchange(api, status)).status == 200


async def test_the_longest_idle_connection_makes_room(api, monkeypatch):
    monkeypatch.setattr(http, "MAX_CONNECTIONS", 2)
    async with (
        await trio.open_unix_socket(api.home.socket) as older,
        await trio.open_unix_socket(api.home.socket) as newer,
    ):
        assert (await exchange(api, request("GET", "/v1/status"))).status == 200
        assert await read_to_end(older) == b""
        await newer.send_all(request("GET", "/v1/status"))
        assert parse(await read_to_end(newer)).status == 200


@pytest.mark.parametrize(
    "data",
    [
        HEAD + b"Connection: Upgrade, close\r\nUpgrade: h2c\r\nContent-Length: 18\r\n\r\n" + QUERY,
        HEAD
        + b"Connection: close\r\nTransfer-Encoding: chunked\r\n\r\n12\r\n%b\r\n0\r\n\r\n" % QUERY,
        b"POST /v1/query HTTP/1.0\r\nContent-Length: 18\r\n\r\n" + QUERY,
    ],
    ids=["upgrade", "chunked", "http 1.0"],
)
@pytest.mark.parametrize("piece", [1, 1000])
async def test_a_body_arrives_however_it_is_framed_and_cut(api, data, piece):
    async with await trio.open_unix_socket(api.home.socket) as stream:
        for start in range(0, len(data), piece):
            await stream.send_all(data[start : start + piece])
            await wait_all_tasks_blocked()
        assert parse(await read_to_end(stream)).status == 200
    assert api.node.queries == [Query(within_m=1000)]


async def test_a_bug_gives_500_and_a_log_line_without_its_message(api, caplog):
    api.node.failure = ValueError("could not use 39.9123")
    reply = await exchange(api, request("POST", "/v1/query", QUERY))
    assert (reply.status, reply.problem) == (500, "failed")
    assert "ValueError" in caplog.text and "in query" in caplog.text
    assert "39.9123" not in caplog.text + reply.body.decode()
    api.node.failure = None
    assert (await exchange(api, request("POST", "/v1/query", QUERY))).status == 200


async def test_hanging_up_does_not_cancel_the_query(api):
    api.node.hold = trio.Event()
    async with await trio.open_unix_socket(api.home.socket) as stream:
        await stream.send_all(request("POST", "/v1/query", QUERY))
        await api.node.asked.wait()
    await exchange(api, request("GET", "/v1/status"))  # The server has had its turn to notice.
    api.node.hold.set()
    with trio.fail_after(PATIENCE_S):
        await api.node.answered.wait()


@pytest.mark.parametrize(
    ("authorization", "host", "status"),
    [
        ("Bearer {}", "127.0.0.1:8080", 200),
        ("bearer {}", "LocalHost", 200),
        ("Bearer {}", "localhost.example.org", 403),
        ("Bearer {}x", "localhost", 401),
        ("Bearer é", "localhost", 401),
        ("Bearer {}", "KDP.example.org:443", 200),
        ("Basic {}", "localhost", 401),
        ("", "localhost", 401),
    ],
)
async def test_loopback_needs_the_token_and_its_own_name(api, authorization, host, status):
    header = f"Authorization: {authorization.format(api.token)}"
    reply = await exchange(api, request("POST", "/v1/query", QUERY, header, host=host), web=True)
    assert reply.status == status
    assert len(api.node.queries) == (status == 200)
    assert ("www-authenticate" in reply.headers) == (status == 401)


async def test_a_token_is_private_lasts_and_is_never_empty(api):
    assert stat.S_IMODE(api.home.token_file.stat().st_mode) == 0o600
    assert stored_token(api.home.token_file) == api.token
    api.home.token_file.write_text("\n")
    with pytest.raises(KdpError, match="holds no token"):
        stored_token(api.home.token_file)


async def test_a_taken_port_is_refused(api):
    with pytest.raises(KdpError, match="already in use"), listen_on_loopback(api.port):
        pass


async def test_a_live_socket_is_private_and_not_taken_over(api):
    assert stat.S_IMODE(api.home.socket.stat().st_mode) == 0o600
    with pytest.raises(KdpError, match="already listening"), listen_on_path(api.home.socket):
        pass
    assert (await exchange(api, request("GET", "/v1/status"))).status == 200


async def test_a_dead_socket_is_reclaimed_and_then_removed(api):
    path = api.home.path / "dead.sock"
    with socket.socket(socket.AF_UNIX) as crashed:
        crashed.bind(str(path))
    with listen_on_path(path):
        await (await trio.open_unix_socket(path)).aclose()
    assert not path.exists()


async def test_a_file_that_is_not_ours_is_left_alone(api):
    path = api.home.path / "other.sock"
    with listen_on_path(path):
        path.unlink()
        path.write_text("theirs")
    with pytest.raises(KdpError, match="cannot listen"), listen_on_path(path):
        pass
    assert path.read_text() == "theirs"
