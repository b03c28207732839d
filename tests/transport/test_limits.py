"""Each stated limit gets a quick refusal, at the limit and not before, and the node carries on."""

import sys

import msgpack
import pytest
import trio
from msgspec.structs import replace

from kdpnode.overlay.reunion import Reunion
from kdpnode.privacy import gate
from kdpnode.schema import Query
from kdpnode.transport import limits
from kdpnode.transport.channel import Unreachable
from kdpnode.wire.limits import (
    MAX_FRAME_BYTES,
    MAX_NESTING,
    MAX_REPLY_FRAME_BYTES,
)
from kdpnode.wire.links import Heartbeat, NewCharter
from tests.support.peer import HERE, OK, PATIENCE_S, frame, until

needs_many_loopbacks = pytest.mark.skipif(sys.platform != "linux", reason="needs 127.0.0.2")


def frame_of_size(size, serial, name):
    padding = size - len(frame(serial, name, bytes(1 << 16))) + 4 + (1 << 16)
    return frame(serial, name, bytes(padding))


def nested(depth):
    return [nested(depth - 1)] if depth else 0


async def hung_up(stream):
    with trio.fail_after(PATIENCE_S):
        try:
            return await stream.receive_some() == b""
        except trio.BrokenResourceError:
            return True


async def test_a_frame_may_be_as_long_as_the_limit(network, node):
    peer = await network.linked(node)
    await peer.send(frame_of_size(MAX_FRAME_BYTES, 9, "Heartbeat"))
    assert await peer.reply_to(9) == OK


async def test_a_longer_frame_is_refused_on_its_length_alone(network, node):
    peer = await network.linked(node)
    await peer.send((MAX_FRAME_BYTES + 1).to_bytes(4))
    assert "too long" in await peer.ending()
    await network.linked(node)


async def test_only_a_reply_may_be_longer(network, node, nursery):
    async def call():
        with pytest.raises(Unreachable, match="too long"):
            await node.peers.call(peer.contact, Heartbeat(), NewCharter)

    peer = await network.linked(node)
    nursery.start_soon(call)
    await peer.request("Heartbeat")
    await peer.send(frame_of_size(MAX_FRAME_BYTES + 1, 9, "Heartbeat"))
    assert "too long" in await peer.ending()


async def test_a_reply_has_a_limit_of_its_own(network, node):
    async def answer():
        serial = await peer.request("Heartbeat")
        await peer.send(frame_of_size(MAX_REPLY_FRAME_BYTES, -serial, "NewCharter"))
        await peer.request("Heartbeat")
        await peer.send((MAX_REPLY_FRAME_BYTES + 1).to_bytes(4))

    peer = await network.linked(node)
    async with trio.open_nursery() as nursery:
        nursery.start_soon(answer)
        reply = await node.peers.call(peer.contact, Heartbeat(), NewCharter)
        assert len(reply.signed) > MAX_FRAME_BYTES
        with pytest.raises(Unreachable, match="too long"):
            await node.peers.call(peer.contact, Heartbeat(), NewCharter)
    await network.linked(node)


async def test_nesting_stops_at_exactly_the_limit(network, node):
    peer = await network.linked(node)
    # The frame and its fields are two levels.
    assert await peer.call("Heartbeat", nested(MAX_NESTING - 2)) == OK
    await peer.send(frame(9, "Heartbeat", nested(MAX_NESTING - 1)))
    assert f"deeper than {MAX_NESTING}" in await peer.ending()
    await network.linked(node)


@pytest.mark.parametrize(
    "body", [b"", b"\xc1" * 40, b"\xdd\xff\xff\xff\xff" * 9, msgpack.packb([1, "Ping", ["x"]])]
)
async def test_a_malformed_frame_closes_only_its_link(network, node, body):
    bystander, peer = await network.linked(node), await network.linked(node)
    await peer.send(len(body).to_bytes(4) + body)
    assert await peer.ending()
    assert await bystander.call("Heartbeat") == OK


async def test_a_peer_keeps_only_its_newest_links(network, node):
    identity = network.identity()
    oldest, *rest = [
        await network.linked(node, identity) for _ in range(limits.MAX_LINKS_PER_PEER + 1)
    ]
    assert "newer link" in await oldest.ending()
    assert [await peer.call("Heartbeat") for peer in rest] == [OK] * len(rest)


async def test_at_the_limit_of_links_the_idlest_makes_room(network, node, monkeypatch):
    monkeypatch.setattr(limits, "MAX_LINKS", 3)
    # A lone head soon asks strangers for their ring, and a link with a call on it is not idle.
    monkeypatch.setattr(Reunion, "_next_contacts", lambda _: [])
    first, idlest, _ = [await network.linked(node) for _ in range(3)]
    await first.call("Heartbeat")
    await network.linked(node)
    assert await idlest.ending() == "too many links"
    assert len(node.peers.links()) == 3


async def test_a_link_past_the_limit_is_refused_if_all_are_busy(network, node, monkeypatch):
    monkeypatch.setattr(limits, "MAX_LINKS", 1)
    busy = await network.linked(node)
    async with trio.open_nursery() as nursery:
        nursery.start_soon(node.peers.call, busy.contact, Heartbeat(), object)
        serial = await busy.request("Heartbeat")
        assert await (await network.connect(node)).ending() == "too many links"
        await busy.send(frame(-serial, "Ok"))


@needs_many_loopbacks
async def test_one_host_has_only_so_many_unfinished_handshakes(network, node, monkeypatch):
    monkeypatch.setattr(limits, "DIAL_S", 1000)
    monkeypatch.setattr(limits, "MAX_HANDSHAKES_PER_HOST", 8)
    streams = [await network.dial(node, "127.0.0.2") for _ in range(12)]
    await network.linked(node)  # From another host, and accepted after all of those.
    await until(lambda: sum(stream.socket.is_readable() for stream in streams) == 4)


@needs_many_loopbacks
async def test_unfinished_handshakes_are_bounded_and_starve_nobody(network, node, monkeypatch):
    monkeypatch.setattr(limits, "DIAL_S", 1000)
    monkeypatch.setattr(limits, "MAX_HANDSHAKES", 8)
    streams = [await network.dial(node, f"127.0.0.{2 + i % 3}") for i in range(12)]
    await until(lambda: sum(stream.socket.is_readable() for stream in streams) == 4)
    await network.linked(node)


async def test_an_unfinished_handshake_times_out(network, node, monkeypatch):
    monkeypatch.setattr(limits, "DIAL_S", 0.05)
    stream = await network.dial(node)
    await stream.send_all(b"\x16\x03")
    assert await hung_up(stream)


async def test_too_many_frames_a_second_close_the_link(network, node):
    peer = await network.linked(node)
    await peer.send(frame(0, "Heartbeat") * int(limits.REQUEST_BURST - 10))
    assert await peer.call("Heartbeat") == OK
    with trio.fail_after(PATIENCE_S):
        while node.peers.link(peer.id):
            await peer.send(frame(0, "Heartbeat") * 4000)
    assert await peer.ending() == "too many frames a second"
    await network.linked(node)


async def test_a_peer_that_does_not_read_is_dropped(network, node):
    deaf, sent = await network.linked(node), 0
    link, megabyte = node.peers.link(deaf.id), NewCharter(bytes(1 << 20))
    while link.closed is None:
        assert sent < 2 * limits.MAX_UNSENT_BYTES
        link.send(0, megabyte)
        sent += len(megabyte.signed)
        await trio.lowlevel.checkpoint()
    assert sent >= limits.MAX_UNSENT_BYTES
    assert link.closed == "it reads too slowly"
    await network.linked(node)


def fetch_request(radius_m=1000):
    noise_point = [{"lat": HERE.lat, "lon": HERE.lon}, 890.0, None]
    return "Fetch", ["places", []], radius_m, [noise_point]


@pytest.fixture
async def asker(network):
    """A scripted peer's link to a place head under `paper`, where queries travel."""
    network.charter = replace(network.charter, mechanism="paper")
    return await network.linked(await network.start())


async def assert_answers(network, node):
    network.provider_open.set()
    assert [place.id for place in (await node.query(Query(within_m=1000))).features] == ["cafe"]


async def test_requests_in_flight_on_one_link_are_limited(network, asker, monkeypatch):
    monkeypatch.setattr(limits, "MAX_SERVING", 4)
    await asker.send(b"".join(frame(n, *fetch_request()) for n in range(11, 16)))
    assert await asker.reply_to(15) == ("Refused", ["too many requests in flight"])
    network.provider_open.set()
    assert [(await asker.receive(lambda n, _: n < 0))[1] for _ in range(4)] == ["Outcome"] * 4


async def test_one_asker_has_only_so_many_queries_in_flight(network, asker):
    allowed = 2 * gate.QUERIES_IN_FLIGHT
    await asker.send(b"".join(frame(10 + n, *fetch_request()) for n in range(allowed + 1)))
    assert (await asker.receive(lambda n, _: n < 0))[2] == ["too many queries in flight"]
    network.provider_open.set()
    replies = [(await asker.receive(lambda n, _: n < 0))[1] for _ in range(allowed)]
    assert replies == ["Outcome"] * allowed


async def test_the_query_rate_is_limited_for_each_asker(network, asker, monkeypatch):
    monkeypatch.setattr(gate, "QUERY_BURST", 2)  # Peers allow twice what a node allows itself.
    monkeypatch.setattr(gate, "QUERIES_PER_S", 1e-6)
    network.provider_open.set()
    replies = [await asker.call(*fetch_request()) for _ in range(5)]
    assert [name for name, _ in replies[:4]] == ["Outcome"] * 4
    assert replies[4] == ("Refused", ["too many queries a second"])


async def test_slow_and_flooding_peers_starve_nobody_else(network, nursery):
    head, member = await network.start_cohort()
    floods = 0

    async def flood(node):
        nonlocal floods
        while True:  # It never reads, and dials again whenever it is thrown out.
            peer = await network.linked(node)
            while node.peers.link(peer.id):
                await peer.send(frame(1, "Describe", "cohort") * 500)
                floods += 1

    for node in (head, member):
        await (await network.linked(node)).send(frame(1, "Heartbeat", bytes(9999))[:-1])
        await network.dial(node)
        nursery.start_soon(flood, node)
    await until(lambda: floods > 5)
    for node in (head, member):  # Their tiles have yet to be fetched and passed on.
        await assert_answers(network, node)
    await until(lambda: floods > 30)
    assert member.rings[1].state.view.head.id == head.peers.me.id
