"""Heads die, freeze, leave and rotate, and their members carry on."""

import pytest
import trio
from msgspec.structs import replace

from kdpnode.overlay.election import (
    GIVE_UP_S,
    Step,
    after_asking_ahead,
    after_asking_head,
    is_ahead,
)
from kdpnode.overlay.keys import ZERO, to_key
from kdpnode.overlay.rules import RingTiming
from kdpnode.wire.links import Contact, Ok
from kdpnode.wire.rings import Member, View
from tests.support.rings import network
from tests.support.simulated import (
    head,
    members,
    on_virtual_time,
    ring,
    until,
    view,
)

PEERS = [Member(Contact(to_key(n), ""), to_key(n)) for n in range(8)]
MINE, ME = View(ZERO, ZERO, 5, 0, tuple(PEERS)), PEERS[3]


def led_by(*ranks, term=6, **changes):
    return replace(MINE, term=term, members=tuple(PEERS[rank] for rank in ranks), **changes)


@pytest.mark.parametrize(
    ("reply", "step"),
    [
        (Ok(), Step.STAY),
        (led_by(0, 3, term=1), Step.FOLLOW),
        (led_by(1, 3, 0), Step.FOLLOW),
        (led_by(0, 1), Step.REJOIN),
        (led_by(7, 0, 3, term=2), Step.ASK_AHEAD),
        (led_by(0, start=to_key(9)), Step.ASK_AHEAD),
        (None, Step.ASK_AHEAD),
    ],
)
def test_what_a_member_makes_of_its_head_s_reply(reply, step):
    assert after_asking_head(MINE, ME, reply, 60) is step


def test_a_new_head_that_answers_is_given_time_to_hear_of_its_office():
    assert after_asking_head(MINE, ME, led_by(7, 0, 3, term=4), 0.1) is Step.WAIT
    assert after_asking_head(MINE, ME, None, 0.1) is Step.ASK_AHEAD


@pytest.mark.parametrize(
    ("heirs_view", "silent_s", "step"),
    [
        (MINE, 0, Step.WAIT),
        (MINE, GIVE_UP_S, Step.REJOIN),
        (led_by(0, 1, term=5, version=1), 0, Step.REJOIN),
        (led_by(1, 3), 0, Step.FOLLOW),
        (led_by(1, 2), 0, Step.REJOIN),
        (led_by(7, 1, 3), 0, Step.REJOIN),
        (led_by(1, 3, end=to_key(9)), 0, Step.REJOIN),
    ],
)
def test_what_it_makes_of_the_heir_s(heirs_view, silent_s, step):
    assert after_asking_ahead(MINE, ME, (PEERS[1].contact, heirs_view), silent_s) is step


def test_two_members_that_list_each_other_ahead_do_not_both_wait():
    newer = led_by(0, 3, 1, term=5, version=1)

    assert not is_ahead(MINE, ME, PEERS[1].id, newer)
    assert is_ahead(newer, PEERS[1], ME.id, MINE)


def test_only_a_member_that_could_ask_everyone_ahead_takes_over():
    assert after_asking_ahead(MINE, PEERS[4], None, 0) is Step.TAKE_OVER
    assert after_asking_ahead(MINE, PEERS[5], None, 0) is Step.REJOIN


@pytest.mark.parametrize(("fault", "limit_s"), [("crash", 1.5), ("stop", 1), ("freeze", 20)])
@on_virtual_time
async def test_the_heir_takes_over_and_every_member_tells_it_its_anchor(fault, limit_s):
    async with network(14, k=8) as sim:
        first, heir, *rest = members(sim, sim.devices[0])

        getattr(sim, fault)(first)
        await until(lambda: len(ring(heir, "cohort").head.leased()) == 13, limit_s)

        assert [m.anchor for m in view(heir).members] == [
            d.node.tracker.anchor for d in (heir, *rest)
        ]
        await until(lambda: {d.node.mechanism.hidden_among() for d in sim.live} == {13}, 2)


@pytest.mark.parametrize("name", ["place", "cohort"])
@pytest.mark.parametrize("asleep_s", [25, 200])
@on_virtual_time
async def test_a_head_that_wakes_counts_nobody_and_steps_down(name, asleep_s):
    async with network(24) as sim:
        sleeper = head(sim, sim.devices[5], name)
        heir = members(sim, sleeper, name)[1]

        sim.freeze(sleeper)
        await trio.sleep(asleep_s)
        assert head(sim, heir, name) is heir
        assert ring(sleeper, name).head.leased() == []
        sim.thaw(sleeper)

        await until(lambda: not ring(sleeper, name).state.headed, 2)
        await sim.settle()


@on_virtual_time
async def test_the_first_survivor_in_the_succession_takes_over():
    async with network(16, k=8) as sim:
        succession = members(sim, sim.devices[0])
        for device in succession[:4]:
            sim.crash(device, silent=True)

        await sim.settle()

        assert head(sim, succession[-1]) is succession[4]
        assert (
            sum(ring(d, "cohort").state.counters["cohort_takeovers_total"] for d in sim.live) == 1
        )


@on_virtual_time
async def test_a_broken_link_raises_suspicion_and_no_more():
    async with network(12) as sim:
        before = [view(device, name).stamp for device in sim.live for name in ("place", "cohort")]

        for device in sim.live:
            for end in list(device.host.ends):
                end.close()
        await trio.sleep(30)

        assert before == [view(d, name).stamp for d in sim.live for name in ("place", "cohort")]


@on_virtual_time
async def test_a_head_that_leaves_hands_over_without_an_election():
    async with network(12, k=8) as sim:
        first, heir, *_ = members(sim, sim.devices[0])

        sim.stop(first)
        await sim.settle()

        assert head(sim, heir) is heir
        assert not any(ring(d, "cohort").state.counters["cohort_takeovers_total"] for d in sim.live)


@on_virtual_time
async def test_of_two_rival_heads_the_higher_term_wins():
    async with network(14, k=8) as sim:
        old, heir, *rest = members(sim, sim.devices[0])
        sim.partition([old, *rest[:5]])
        await until(lambda: ring(heir, "cohort").head.confirmed)
        assert ring(old, "cohort").state.headed and view(heir).term > view(old).term

        sim.network.heal()
        await sim.settle(30)

        assert head(sim, old) is heir


@on_virtual_time
async def test_every_member_has_its_turn_as_head():
    async with network(6, k=6, setup={"ring_timing": RingTiming(rotation_s=20)}) as sim:
        heads = set()
        for _ in range(26):
            heads.add(head(sim, sim.devices[0]))
            await trio.sleep(5)

        assert heads == set(sim.devices)
