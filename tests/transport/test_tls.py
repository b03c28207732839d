"""Certificates and TLS, as a node meets them on real connections."""

import logging
import ssl

import pytest
import trio

from kdpnode.identity.certificates import BACKDATE_S
from kdpnode.transport import limits
from kdpnode.transport.channel import Unreachable
from kdpnode.wire.links import Heartbeat, NewCharter, Ok
from tests.support.peer import OK, PATIENCE_S, frame, open_network, status_when, until

DAY_S = 86_400


async def refusal_of(network, node, context):
    """Return the TLS alert. In TLS 1.3 a client hears of it only when it first reads."""
    stream = trio.SSLStream(await network.dial(node), context)
    with trio.fail_after(PATIENCE_S), pytest.raises(trio.BrokenResourceError) as refused:
        await stream.receive_some()
    assert not node.peers.links()
    await network.linked(node)
    return refused.value.__cause__.reason


async def test_a_link_is_tls_1_3_and_shows_the_nodes_certificate(network, node):
    peer = await network.linked(node)
    subject = dict(pair for (pair,) in peer.stream.getpeercert()["subject"])
    assert peer.stream.version() == "TLSv1.3"
    assert subject["commonName"] == node.peers.me.id.hex()


async def test_a_session_cannot_be_resumed(network, node):
    context, session = network.tls(network.identity()), None
    for _ in range(2):
        async with trio.SSLStream(await network.dial(node), context) as stream:
            if session:
                stream.session = session
            await stream.receive_some()  # Any ticket comes before the node's Greeting.
            assert not stream.session_reused
            session = stream.session


async def test_tls_1_2_is_refused(network, node):
    context = network.tls(network.identity())
    context.maximum_version = ssl.TLSVersion.TLSv1_2
    assert "PROTOCOL_VERSION" in await refusal_of(network, node, context)


async def test_a_peer_with_no_certificate_is_refused(network, node):
    assert "CERTIFICATE_REQUIRED" in await refusal_of(network, node, network.tls(None))


async def test_a_strangers_certificate_is_refused(network, node):
    async with open_network() as other:
        assert "UNKNOWN_CA" in await refusal_of(network, node, network.tls(other.identity()))


async def test_a_joiner_from_another_network_is_told_the_cause(network, node):
    async with open_network() as other:
        joiner = await other.start(knows=node)
        status = await status_when(joiner, lambda status: status.network.last_error)
    assert not status.ready and status.network.isolated
    assert "another network" in status.reason
    assert not node.peers.links()


async def test_a_fresh_certificate_suits_a_clock_that_is_a_little_behind(network, node):
    network.skew_s = 60 - BACKDATE_S
    await network.linked(node)


async def test_a_certificate_that_is_not_yet_valid_works_once_it_is(network, node):
    early = network.identity(issued_in_s=DAY_S)
    assert "not yet valid" in await (await network.connect(node, early)).ending()
    network.skew_s = DAY_S
    await network.linked(node, early)


async def test_a_node_waits_for_its_own_certificate_to_become_valid(network, node):
    network.provider_open.set()
    joiner = await network.start(knows=node, issued_in_s=DAY_S)
    status = await status_when(joiner, lambda status: status.network.last_error)
    assert not status.ready and "not yet valid" in status.reason
    network.skew_s = DAY_S
    await status_when(joiner, lambda status: status.ready)


async def test_an_expired_certificate_is_refused_before_any_frame_is_read(network, node):
    peer = await network.connect(node, network.identity(issued_in_s=-2 * DAY_S, valid_s=DAY_S))
    await peer.send(frame(1, "Describe", "place"))
    assert "has expired" in await peer.ending()
    assert node.peers.counters["bytes_received_total"] == 0


async def test_a_certificate_that_expires_closes_its_open_link(network, monkeypatch, caplog):
    monkeypatch.setattr(limits, "SWEEP_S", 0.02)
    node = await network.start()
    lasting = await network.linked(node)
    brief = await network.linked(node, network.identity(valid_s=DAY_S))
    with caplog.at_level(logging.WARNING):
        network.skew_s = 2 * DAY_S
        assert "has expired" in await brief.ending()
    assert f"{brief.id.hex()}: the certificate of {brief.id.hex()[:8]} has expired" in caplog.text
    assert await lasting.call("Heartbeat") == OK


async def test_a_call_cancelled_in_a_large_send_leaves_the_stream_whole(network, node):
    peer, large = await network.linked(node), NewCharter(bytes(range(256)) * 4000)
    channel = node.peers.link(peer.id).channel
    async with trio.open_nursery() as nursery:
        for _ in range(16):  # More than the kernel will take while the peer is not reading.
            nursery.start_soon(node.peers.call, peer.contact, large, Ok)
        await until(lambda: channel.unsent_bytes)
        nursery.cancel_scope.cancel()
    assert channel.unsent_bytes
    for _ in range(16):
        serial, _, fields = await peer.receive(lambda _, name: name == "NewCharter")
        assert fields == [large.signed]
        await peer.send(frame(-serial, "Ok"))  # Too late, and harmless.
    assert await peer.call("Heartbeat") == OK


async def test_a_stream_cut_in_a_large_reply_fails_its_calls(network, node):
    async def cut_short(peer):
        serial = await peer.request("Heartbeat")
        await peer.send(frame(-serial, "NewCharter", bytes(200_000))[:100_000])
        await peer.stream.transport_stream.aclose()

    peer = await network.linked(node)
    async with trio.open_nursery() as nursery:
        nursery.start_soon(cut_short, peer)
        with pytest.raises(Unreachable):
            await node.peers.call(peer.contact, Heartbeat(), NewCharter)
    await network.linked(node, peer.identity)


async def test_a_node_outlives_a_link_that_its_peer_closes_with_a_reason(network, node):
    peer = await network.linked(node)
    link = node.peers.link(peer.id)
    await peer.send(frame(0, "Closing", "idle\n"))
    await until(lambda: link.closed)
    assert link.closed == r"it closed the link: 'idle\n'"
    await network.linked(node)
