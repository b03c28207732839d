import pytest

from kdpnode.address import is_local
from kdpnode.transport import reachability
from kdpnode.transport.channel import Declined
from kdpnode.wire.links import Contact, DialBack, DialledBack, Heartbeat, Ok
from tests.support.transports import open_loopback
from tests.support.waiting import until


async def test_a_node_that_is_reached_needs_no_forwarder():
    async with open_loopback() as net:
        first = await net.start()
        second = await net.start(first)

        assert second.contact == Contact(second.me.id, net.address(second))
        assert first.contact == Contact(first.me.id, net.address(first))
        await second.call(first.contact, Heartbeat(), Ok)  # The dial back left no dying link.


async def test_a_node_that_is_not_reached_makes_its_witness_its_forwarder():
    async with open_loopback() as net:
        first = await net.start()
        hidden = await net.start_hidden(first)

        assert hidden.contact == Contact(hidden.me.id, net.address(first), first.me.id)


async def test_a_port_that_leads_to_another_device_does_not_count():
    async with open_loopback() as net:
        first = await net.start()
        neighbour = await net.start(first)
        hidden = await net.start(first, claimed_port=net.listeners[neighbour].port)

        assert hidden.contact.forwarder == first.me.id


async def test_a_node_with_a_forwarder_is_no_witness():
    async with open_loopback() as net:
        first = await net.start()
        neighbour = await net.start_hidden(first)
        hidden = await net.start_hidden(neighbour, first)

        assert hidden.contact.forwarder == first.me.id


async def test_a_node_finds_another_forwarder_when_its_own_dies():
    async with open_loopback() as net:
        first = await net.start()
        second = await net.start(first)
        hidden = await net.start_hidden(first, second)
        assert hidden.contact.forwarder == first.me.id

        net.stop(first)

        await until(lambda: hidden.contact.forwarder == second.me.id)


@pytest.mark.parametrize("came_first", [True, False])
async def test_a_node_learns_from_its_forwarder_who_else_could_be_one(came_first):
    async with open_loopback() as net:
        first = await net.start()
        second = await net.start(first)
        spare, forwarder = (first, second) if came_first else (second, first)
        hidden = await net.start_hidden(forwarder)
        await until(lambda: spare.contact in hidden.book.everyone())

        net.stop(forwarder)

        await until(lambda: hidden.contact.forwarder == spare.me.id)


async def test_a_node_hears_at_once_of_a_reachable_peer_that_comes_later():
    async with open_loopback() as net:
        first = await net.start()
        hidden = await net.start_hidden(first)
        await hidden.call(first.contact, Heartbeat(), Ok)

        later = await net.start(first)

        await until(lambda: later.contact in hidden.book.everyone())


async def test_a_node_drops_its_forwarder_once_its_port_is_opened(monkeypatch):
    monkeypatch.setattr(reachability, "KEEPALIVE_S", 0.02)
    monkeypatch.setattr(reachability, "RECHECK_S", 0.02)
    async with open_loopback() as net:
        first = await net.start()
        hidden = await net.start_hidden(first)
        assert hidden.contact.forwarder

        hidden._transport._reachability._port = net.listeners[hidden].port

        await until(lambda: hidden.contact == Contact(hidden.me.id, net.address(hidden)))


async def test_one_missed_dial_back_does_not_cost_a_node_its_address(monkeypatch):
    monkeypatch.setattr(reachability, "KEEPALIVE_S", 0.02)
    monkeypatch.setattr(reachability, "RECHECK_S", 0.02)
    async with open_loopback() as net:
        first = await net.start()
        second = await net.start(first)
        verdicts, moves = [True, True, False], []
        second.on_moved.append(lambda: moves.append(second.contact))

        first.handle(
            DialBack, lambda *_: DialledBack(net.address(second), not verdicts or verdicts.pop())
        )

        await until(lambda: not verdicts)
        assert not moves


async def ask(net, asker, witness, dialled):
    contact = Contact(witness.me.id, net.address(witness))
    return await asker.call(contact, DialBack(net.bound().port, dialled), DialledBack)


async def test_a_first_node_takes_the_widest_and_newest_address_that_it_is_found_at():
    async with open_loopback() as net:
        first, asker = await net.start(), await net.start()
        taken = []
        for dialled in "192.168.1.2:1", "198.51.100.1:1", "192.168.1.2:1", "pi.example.org:1":
            await ask(net, asker, first, dialled)
            taken.append(first.contact.address)

        assert taken == ["192.168.1.2:1", "198.51.100.1:1", "198.51.100.1:1", "pi.example.org:1"]
        with pytest.raises(Declined, match="not an address"):
            await ask(net, asker, first, "no such thing.:\n")


async def test_an_advertised_address_stays():
    async with open_loopback() as net:
        address = f"127.0.0.1:{net.bound().port}"
        first, asker = await net.start(advertise=address), await net.start()

        await ask(net, asker, first, "198.51.100.1:1")

        assert first.contact.address == address


async def test_a_neighbour_on_the_lan_takes_a_forwarder_if_the_network_reaches_further():
    async with open_loopback() as net:
        first = await net.start()
        far = await net.start_hidden(first)
        first.link(far.me.id).channel.host = "198.51.100.1"

        neighbour = await net.start(first)

        assert neighbour.contact.forwarder == first.me.id


def test_which_addresses_are_local():
    local = ["10.0.0.1", "172.31.0.1", "100.64.0.1", "[fd00::1]", "[::1]", "pi", "pi.local"]
    beyond = ["172.32.0.1", "198.51.100.1", "[2001:db8::1]", "pi.example.org"]

    assert [host for host in local + beyond if is_local(f"{host}:7420")] == local
