"""A head finds stand-ins through its members, who live in the clusters that it needs."""

import trio

from kdpnode.wire.rings import Find
from tests.support.simulated import (
    ask,
    head,
    members,
    network,
    on_virtual_time,
    record_messages,
)


def lookups(seen):
    return [(sender, to) for sender, to, m in seen if isinstance(m, Find) and m.rosters]


@on_virtual_time
async def test_a_group_costs_at_most_one_call_to_each_member():
    async with network(70, k=6) as sim:
        asker, seen = sim.devices[0], record_messages(sim)

        answer = await ask(sim, asker)

        senders, receivers = zip(*lookups(seen), strict=True)
        assert set(senders) == {head(sim, asker)}
        assert len(set(receivers)) == len(receivers)
        assert set(receivers) <= set(members(sim, asker))
        assert "peer" in {probe.kind for probe in answer.receipt.probes}


@on_virtual_time
async def test_the_ring_stands_in_for_a_silent_member():
    async with network(70, k=6) as sim:
        asker, seen = sim.devices[0], record_messages(sim)
        before = await ask(sim, asker)
        asked = {receiver for _, receiver in lookups(seen)}
        silent = next(
            device
            for device in reversed(members(sim, asker)[4:])
            if device in asked and device is not asker and head(sim, device, "place") is not device
        )
        head(sim, asker).node.mechanism.answerer.group.forget()
        sim.freeze(silent)

        with trio.fail_after(1.5):
            after = await ask(sim, asker)

        assert after.receipt.probes == before.receipt.probes
        assert any(receiver not in members(sim, asker) for _, receiver in lookups(seen))
