"""Links between peers that move, fall silent, or run another version."""

import pytest
import trio

from kdpnode.transport import limits
from kdpnode.transport.channel import Declined, Unreachable
from kdpnode.wire.limits import PROTOCOL_VERSION
from kdpnode.wire.links import Contact, Heartbeat, Ok
from kdpnode.wire.rings import Describe
from tests.support.peer import OK, frame, until


async def answer(peer, kind, *reply):
    await peer.send(frame(-await peer.request(kind), *reply))


async def test_a_node_opens_with_a_greeting(network, node):
    peer = await network.connect(node)
    serial, name, (protocol, charter, _, digest) = await peer.receive()
    assert (serial, name, protocol, charter) == (0, "Greeting", PROTOCOL_VERSION, 1)
    assert digest == network.greeting()[-1]


@pytest.mark.parametrize(
    ("first", "older"), [(("Hello", 1, 1), 1), (("Greeting", 3, 1, 0.0), PROTOCOL_VERSION)]
)
async def test_whoever_speaks_the_older_protocol_is_told_to_upgrade(network, node, first, older):
    peer = await network.connect(node, first=first)
    assert f"upgrade kdpnode on the one that speaks {older}" in await peer.ending()
    await until(lambda: "upgrade" in (node.peers.last_error or ""))
    await network.linked(node)


async def test_an_unknown_message_is_refused_and_the_link_stays(network, node):
    peer = await network.linked(node)
    await peer.send(frame(0, "Novelty", {"any": [b"thing"]}))
    assert await peer.call("Novelty", 1, 2) == ("Refused", ["unknown message"])
    assert await peer.call("Heartbeat") == OK


async def test_an_unknown_reply_fails_only_its_call(network, node, nursery):
    peer = await network.linked(node)
    nursery.start_soon(answer, peer, "Describe", "Novelty")
    with pytest.raises(Declined, match="unknown"):
        await node.peers.call(peer.contact, Describe("place"), Ok)
    assert await peer.call("Heartbeat") == OK


async def test_appended_fields_are_ignored_at_every_depth(network, node):
    peer = await network.linked(node)
    entry = [[peer.id, "", None, "new"], peer.id, False, False, None, None, {"new": 1}]
    name, view = await peer.call("Join", "cohort", entry, "new", [1, 2])
    assert name == "View"
    assert view[4][-1] == [[peer.id, "", None], peer.id, False, False, None, None]


async def test_frames_may_arrive_in_any_pieces(network, node):
    peer = await network.linked(node)
    data = frame(8, "Heartbeat") + frame(9, "Heartbeat")
    for start in range(0, len(data), 3):
        await peer.send(data[start : start + 3])
    assert [await peer.reply_to(8), await peer.reply_to(9)] == [OK, OK]


async def test_a_peer_back_from_a_new_address_replaces_its_old_link(network, node, nursery):
    def address():
        return node.rings[1].state.view.member(old.id).contact.address

    before, after = network.unused_address(), network.unused_address()
    old = await network.linked(node)
    await old.call("Join", "cohort", [[old.id, before], old.id])
    new = await network.linked(node, old.identity)  # The old one stays open, and says nothing.
    await new.call("Join", "cohort", [[old.id, after], old.id])
    assert address() == after
    nursery.start_soon(answer, new, "Heartbeat", "Ok")
    await node.peers.call(old.contact, Heartbeat(), Ok)

    await old.stream.transport_stream.aclose()
    await until(lambda: len(node.peers.links()) == 1)
    assert old.id in [member.id for member in node.rings[1].head.leased()]


async def test_another_peer_at_a_known_address_is_not_taken_for_the_old_one(network, node):
    other = await network.start()
    moved_away = Contact(network.identity().credential.id, other.peers.contact.address)
    with pytest.raises(Unreachable, match="another peer"):
        await node.peers.call(moved_away, Heartbeat(), Ok)


async def test_silence_closes_a_link(network, node, monkeypatch):
    peer = await network.linked(node)
    monkeypatch.setattr(limits, "QUIET_S", 0.02)
    with pytest.raises(Unreachable, match="silent"):
        await node.peers.call(peer.contact, Describe("place"), Ok)
    await peer.request("Heartbeat")
    assert await peer.ending() == "it went silent"


async def test_a_slow_peer_that_answers_heartbeats_loses_only_the_call(network, node, monkeypatch):
    peer = await network.linked(node)
    monkeypatch.setattr(limits, "QUIET_S", 0.1)
    monkeypatch.setattr(limits, "CALL_S", 0.35)

    async def keep_answering():
        while True:
            await answer(peer, "Heartbeat", "Ok")

    async with trio.open_nursery() as nursery:
        nursery.start_soon(keep_answering)
        with pytest.raises(Declined, match="in time"):
            await node.peers.call(peer.contact, Describe("place"), Ok)
        nursery.cancel_scope.cancel()
    assert node.peers.link(peer.id)


async def test_a_cancelled_call_does_not_report_its_peer_unreachable(network, node):
    """A head that was being stopped would drop the member, and wake parts that had ended."""
    node.peers.pause(60, "no dial may start")
    with trio.CancelScope() as scope:
        scope.cancel()
        await node.peers.call(Contact(bytes(16), network.unused_address()), Heartbeat(), Ok)
    assert scope.cancelled_caught
