"""A copied home and a wrong `--advertise` are noticed, on real sockets."""

import pytest

from kdpnode.transport import advertised
from kdpnode.transport.channel import Unreachable
from kdpnode.wire.checks import DialAdvertised, Instance
from kdpnode.wire.links import DialledBack, Heartbeat, Ok
from tests.support.transports import open_loopback
from tests.support.waiting import until


@pytest.fixture(autouse=True)
def _short_waits(monkeypatch):
    monkeypatch.setattr(advertised, "FIRST_CHECK_S", 0.02)
    monkeypatch.setattr(advertised, "DIAL_BACK_S", 0.02)


async def test_two_devices_with_one_identity_are_both_told_and_the_later_one_leaves():
    async with open_loopback() as net:
        hub, identity = await net.start(), net.identity()
        first = await net.start(hub, identity=identity)
        copy = await net.start(hub, identity=identity)
        checks = [net.transports[peers].duplicate_warning for peers in (first, copy)]

        await until(lambda: all(check() for check in checks) and not copy.links())

        assert "The other started later" in checks[0]()
        assert "This one started later" in checks[1]()
        assert await first.call(hub.contact, Heartbeat(), Ok)
        with pytest.raises(Unreachable, match="copy of this home"):
            await copy.connect(hub.contact)


async def test_no_member_can_fake_a_copy_from_what_an_earlier_run_or_this_one_signed():
    async with open_loopback() as net:
        liar, identity = await net.start(), net.identity()
        earlier = await net.start(liar, identity=identity)
        kept = await liar.call(earlier.contact, Instance(bytes(16), b""), Instance)
        net.stop(earlier)
        await until(lambda: not liar.links())
        victim = await net.start(liar, identity=identity)

        own = await liar.call(victim.contact, kept, Instance)
        echo = await liar.call(victim.contact, own, Instance)
        for signature in (own.signature, echo.signature, kept.signature, b""):
            for token in (kept.token, own.token, bytes(16)):
                await liar.call(victim.contact, Instance(token, signature), Instance)

        assert net.transports[victim].duplicate_warning() is None


async def test_an_advertised_address_is_reported_until_it_leads_to_the_node():
    async with open_loopback() as net:
        hub, listener = await net.start(), net.bound()
        right = await net.start(advertise=f"127.0.0.1:{listener.port}", listener=listener)
        wrong = await net.start(advertise=f"127.0.0.1:{net.bound().port}")
        check = net.transports[wrong].advertise_warning
        await until(lambda: "cannot reach itself" in (check() or ""))

        await wrong.connect(net.contact(hub))
        await right.connect(net.contact(hub))

        await until(lambda: "A peer could not reach" in check())
        await until(lambda: len(hub.links_with(right.me.id)) > 1)  # The hub has dialled it.
        assert net.transports[right].advertise_warning() is None


async def test_a_far_member_cannot_have_a_local_address_dialled():
    async with open_loopback() as net:
        hub, far = await net.start(), await net.start()
        request = DialAdvertised(net.address(far))
        assert (await far.call(net.contact(hub), request, DialledBack)).reached

        hub.link(far.me.id).channel.host = "198.51.100.1"

        assert not (await far.call(net.contact(hub), request, DialledBack)).reached
