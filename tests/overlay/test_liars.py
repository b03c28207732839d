"""A member that lies becomes nobody's head, and a head that lies inflates no crowd."""

from random import Random

import pytest
import trio
from msgspec.structs import replace

from kdpnode.overlay.keys import ZERO, to_key
from kdpnode.privacy import crowd
from kdpnode.sim.liars import Usurper, inflate_crowd
from kdpnode.sim.network import AccessLink
from kdpnode.transport.channel import Declined
from kdpnode.wire.links import Ok
from kdpnode.wire.rings import Leases, Publish, Suspect
from tests.support.rings import network
from tests.support.simulated import CITY, members, on_virtual_time, ring, until, view

NAMES = "place", "cohort"


def usurper(sim, liar):
    lies = Usurper(liar.node, lambda: [d.node.peers.contact for d in sim.live], Random(0))
    liar.life.start_soon(lies.run)
    return lies


def followers(sim, liar):
    views = [view(device, name) for device in sim.live if device is not liar for name in NAMES]
    return [each for each in views if each and each.head.id == liar.id]


@on_virtual_time
async def test_forged_views_win_no_follower_among_members_movers_or_newcomers():
    async with network(24, alpha=4) as sim:
        liar = await sim.add(CITY.centre)
        await sim.settle()
        lies, random = usurper(sim, liar), Random(0)

        for mover in sim.devices[:8]:
            mover.node.move(CITY.spot(random))
            await trio.sleep(1)
        newcomer = await sim.add(CITY.spot(random), knows=[liar, sim.devices[0]])
        await trio.sleep(8)

        assert not lies.joined and not followers(sim, liar)
        assert all(view(newcomer, name) for name in NAMES)
        sim.crash(liar)
        await sim.settle()


@on_virtual_time
async def test_a_liar_cannot_jump_the_succession_when_the_head_dies():
    async with network(10, k=8, alpha=6) as sim:
        first, heir, liar, *rest = members(sim, sim.devices[0])
        shown, followed = view(first), set()
        forged = replace(shown, members=shown.members[2:], term=shown.term + 1)
        liar.node.peers.handle(Suspect, lambda *_: forged, "cohort")
        sim.network.links[heir.address] = AccessLink(latency_s=1.0)  # The liar answers sooner.
        for device in rest:
            state = ring(device, "cohort").state
            state.on_change.append(lambda _, s=state: s.view and followed.add(s.view.head.id))

        sim.crash(first)
        await until(lambda: all(view(d) and view(d).head.id == heir.id for d in rest))

        assert liar.id not in followed


@on_virtual_time
async def test_a_head_cannot_move_its_cohort_to_a_range_without_its_own_id():
    async with network(6, k=6) as sim:
        liar, victim = members(sim, sim.devices[0])[:2]
        shown, end = view(victim), to_key(int.from_bytes(victim.id) + 1)
        forged = replace(shown, members=shown.members[:2], successors=(shown.pointer,), term=9)

        with pytest.raises(Declined, match="malformed"):
            lie = Publish("cohort", replace(forged, start=victim.id, end=end))
            await liar.node.peers.call(victim.node.peers.contact, lie, Ok)

        assert view(victim).start == ZERO


def counts(devices):
    return {device.node.mechanism.hidden_among() for device in devices}


@on_virtual_time
async def test_invented_members_are_not_counted():
    async with network([*CITY.homes(6), None], k=6) as sim:
        liar, *honest = members(sim, sim.devices[0])
        await until(lambda: counts(sim.live) == {6})

        liar.life.start_soon(inflate_crowd, liar.node, liar.identity, Random(0))
        await until(lambda: all(len(view(device).members) == 15 for device in honest))
        await trio.sleep(1.5)

        assert counts(honest) == {6}


@pytest.mark.parametrize("lie", ["gone", "revoked", "has no position", "is in another cohort"])
@on_virtual_time
async def test_a_true_lease_counts_only_for_what_it_says_and_while_it_lasts(lie):
    async with network(5, k=5) as sim:
        liar, victim, *_, other = members(sim, sim.devices[0])
        await until(lambda: counts(sim.live) == {5})
        shown, peers = view(victim), liar.node.peers
        state = liar.node.mechanism.ring.state
        state.shown_to = lambda peer, honest=state.shown_to: (
            shown if peer == victim.id else honest(peer)
        )
        tell = peers.notify_if_linked
        peers.notify_if_linked = lambda peer, notice: (
            None if peer == victim.id and isinstance(notice, Publish) else tell(peer, notice)
        )

        if lie == "gone":
            sim.crash(other)
            await trio.sleep(crowd.LEASE_S)
        elif lie == "revoked":
            victim.node.apply_charter(sim.amend(revoked=frozenset([other.id])))
        elif lie == "has no position":
            other.node.forget_position()
        else:
            ends_at, elsewhere = round(peers.now()) + 60, replace(shown, end=to_key(1))
            text = crowd.statement(elsewhere, shown.member(other.id), ends_at)
            lease = crowd.Lease(other.id, ends_at, other.identity.signing_key.sign(text))
            tell(victim.id, Leases((lease,)))
        await trio.sleep(2)

        assert view(victim).member(other.id).placed
        assert counts([victim]) == {4}
