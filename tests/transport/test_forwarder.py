from contextlib import suppress

import pytest
import trio

from kdpnode.transport import limits
from kdpnode.transport.channel import Declined, Unreachable
from kdpnode.transport.forwarder import SPLICE_MARK
from kdpnode.wire.links import Contact, Heartbeat, NewCharter, Ok, Splice, Ticket
from tests.support.transports import open_loopback
from tests.support.waiting import until


async def three(net):
    """Return a forwarder, and two peers that are reached through it."""
    forwarder = await net.start()
    return forwarder, await net.start_hidden(forwarder), await net.start_hidden(forwarder)


async def ticket_for(dialler, forwarder, target):
    return await dialler.call(forwarder.contact, Splice(target.me.id), Ticket)


async def show(net, forwarder, ticket):
    stream = await net.connect(forwarder)
    await stream.send_all(SPLICE_MARK + ticket.token)
    return stream


async def is_closed(stream):
    with suppress(trio.BrokenResourceError):
        return await stream.receive_some() == b""
    return True


async def test_two_hidden_peers_talk_and_each_sees_the_other_s_certificate():
    async with open_loopback() as net:
        _, dialler, target = await three(net)
        senders, large = [], NewCharter(bytes(range(256)) * 400)
        target.handle(NewCharter, lambda sender, message: senders.append(sender.id) or message)

        assert await dialler.call(target.contact, large, NewCharter) == large
        assert senders == [dialler.me.id]
        assert dialler.link(target.me.id).channel.host is None


async def test_closing_one_end_closes_the_other():
    async with open_loopback() as net:
        _, dialler, target = await three(net)
        await dialler.call(target.contact, Heartbeat(), Ok)

        dialler.link(target.me.id).channel.close()

        await until(lambda: not target.link(dialler.me.id))


async def test_a_forwarder_is_dialled_where_it_was_found_not_where_the_target_found_it():
    async with open_loopback() as net:
        forwarder, dialler, target = await three(net)
        elsewhere = Contact(target.me.id, f"127.0.0.1:{net.bound().port}", forwarder.me.id)

        assert await dialler.call(elsewhere, Heartbeat(), Ok) == Ok()


async def test_a_contact_that_names_a_dead_forwarder_is_tried_at_the_dialler_s_own():
    async with open_loopback() as net:
        _, dialler, target = await three(net)
        frozen = net.bound()
        frozen.listen()
        stale = Contact(target.me.id, f"127.0.0.1:{frozen.port}", b"f" * 16)

        assert await dialler.call(stale, Heartbeat(), Ok) == Ok()


async def test_any_peer_that_is_linked_with_both_can_stand_between_two():
    async with open_loopback() as net:
        via = await net.start()
        dialler, target = await net.start(via), await net.start()
        await via.call(Contact(target.me.id, net.address(target)), Heartbeat(), Ok)

        detour = Contact(target.me.id, net.address(via), via.me.id)
        assert await dialler.call(detour, Heartbeat(), Ok) == Ok()
        assert dialler.link(target.me.id).channel.host is None


async def test_a_target_that_is_gone_is_refused_at_once():
    async with open_loopback() as net:
        forwarder, dialler, target = await three(net)
        net.stop(target)
        await until(lambda: not forwarder.link(target.me.id))

        with pytest.raises(Unreachable, match="not linked to this forwarder"):
            await dialler.connect(target.contact)


async def test_a_ticket_joins_two_connections_and_no_more():
    async with open_loopback() as net:
        forwarder, dialler, target = await three(net)
        target.handle(Ticket, lambda *_: None)  # The test plays both ends.
        ticket = await ticket_for(dialler, forwarder, target)
        assert await is_closed(await show(net, forwarder, Ticket(bytes(16))))

        one, other = await show(net, forwarder, ticket), await show(net, forwarder, ticket)
        for source, sink in (one, other), (other, one):
            await source.send_all(b"x")
            assert await sink.receive_some() == b"x"

        assert await is_closed(await show(net, forwarder, ticket))


async def test_splices_are_limited_for_each_peer_and_in_all(monkeypatch):
    monkeypatch.setattr(limits, "MAX_SPLICES_PER_PEER", 2)
    monkeypatch.setattr(limits, "MAX_SPLICES", 3)
    async with open_loopback() as net:
        forwarder, dialler, target = await three(net)
        running = await dialler.connect(target.contact)
        target.handle(Ticket, lambda *_: None)
        await ticket_for(dialler, forwarder, target)  # One that is only offered counts too.

        with pytest.raises(Declined, match="too many splices"):
            await ticket_for(dialler, forwarder, target)
        await ticket_for(target, forwarder, target)
        with pytest.raises(Declined, match="too many splices"):
            await ticket_for(target, forwarder, target)

        running.close("done")
        await until(lambda: not forwarder._transport._forwarder._running)
        await ticket_for(dialler, forwarder, target)


async def test_an_unused_ticket_lapses_and_so_does_an_idle_splice(monkeypatch):
    async with open_loopback() as net:
        forwarder, dialler, target = await three(net)
        target.handle(Ticket, lambda *_: None)
        monkeypatch.setattr(limits, "MAX_SPLICES", 1)
        monkeypatch.setattr(limits, "IDLE_S", 0.02)
        with monkeypatch.context() as briefly:
            briefly.setattr(limits, "DIAL_S", 0.2)
            lapsing = await ticket_for(dialler, forwarder, target)
        assert await is_closed(await show(net, forwarder, lapsing))

        ticket = await ticket_for(dialler, forwarder, target)
        for end in await show(net, forwarder, ticket), await show(net, forwarder, ticket):
            assert await is_closed(end)


async def test_strangers_that_hold_every_handshake_shut_nobody_out(monkeypatch):
    monkeypatch.setattr(limits, "MAX_HANDSHAKES", 4)
    monkeypatch.setattr(limits, "DIAL_S", 60)
    async with open_loopback() as net:
        first = await net.start()
        silent = [await net.connect(first) for _ in range(4)]

        second = await net.start(first)

        assert second.link(first.me.id)
        assert await is_closed(silent[0])
