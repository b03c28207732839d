"""A head's altered tile is refused, and a lying keeper is found out."""

import pytest
import trio

from kdpnode.atlas.layers import region_key
from kdpnode.errors import KdpError
from kdpnode.geometry.grid import Square
from kdpnode.schema import Query
from kdpnode.sim.service import NAME
from kdpnode.sim.tile_liars import HEAD_LIES, KEEPER_LIES, lie_as_head, lie_as_keeper
from kdpnode.wire.limits import REGION_LEVEL
from kdpnode.wire.tiles import FindKeepers, Keepers
from tests.support.atlases import INLAND, TOWN, cities, default_layer, filled, keepers, place
from tests.support.audits import CHARTER, IN_TOWN, PERIOD_S, honest_story, liar_story
from tests.support.simulated import ask, head, network, on_virtual_time, view


@pytest.mark.parametrize("lie", KEEPER_LIES)
@on_virtual_time
async def test_a_lying_keeper_is_barred_named_to_everybody_and_its_tiles_replaced(lie):
    outcome = await liar_story(list(KEEPER_LIES).index(lie), lie, periods=4)
    assert outcome.refreshes_to_find <= 3


@pytest.mark.parametrize("seed", range(3))
@on_virtual_time
async def test_data_that_really_changes_gets_nobody_accused(seed):
    assert 1 < (await honest_story(seed, periods=5)).load < 1.35


@on_virtual_time
async def test_one_keepers_word_bars_nobody():
    async with network([INLAND] * 5, setup=IN_TOWN) as sim:
        await filled(sim)
        accuser, accused, third = keepers(sim)
        accuser.node.cohort.accusations.accuse(accused.id, 1, 1)
        await trio.sleep(1)
        assert not any(status.evidence for status in await sim.statuses())

        third.node.cohort.accusations.accuse(accused.id, 1, 1)
        await trio.sleep(1)
        witness = next(device for device in sim.devices if device not in (accuser, accused, third))
        sim.crash(witness)
        await sim.start(witness)
        assert [each.peer for each in (await witness.node.status()).evidence] == [accused.id.hex()]

        witness.node.apply_charter(sim.amend(revoked=frozenset([accused.id])))
        assert not (await witness.node.status()).evidence


@on_virtual_time
async def test_a_keeper_cannot_give_a_head_what_it_hides_from_the_other_keepers():
    async with network([INLAND] * 6, setup=IN_TOWN, **CHARTER) as sim:
        await filled(sim)
        liar = next(each for each in keepers(sim) if each is not head(sim, each))
        lie_as_keeper(liar, "adds", only_to_heads=True)
        for _ in range(8):
            await trio.sleep(PERIOD_S / 2)
            for device in sim.devices:
                await ask(sim, device)
        assert any(tile.keeper == liar.id for tile in liar.node.cohort.keeper.store) or any(
            request.sender == liar.address for request in sim.service.requests
        )


@pytest.mark.parametrize("lie", HEAD_LIES)
@on_virtual_time
async def test_a_member_takes_no_tile_that_its_head_has_altered(lie):
    async with network(TOWN.homes(6), alpha=6, setup=IN_TOWN, standing=default_layer(60)) as sim:
        await filled(sim)
        liar = head(sim, sim.devices[0])
        lie_as_head(liar, lie)
        sim.service.put(place("new", INLAND, category="cafe"))
        member = await sim.add(INLAND, metered=True)
        await trio.sleep(70)

        with pytest.raises(KdpError, match=r"signed|forged"):
            await ask(sim, member)
        assert not any(tile.places for tile in member.node.cohort.atlas.store)
        old = next(device for device in sim.devices if device is not liar).node
        assert old.atlas_status().layers[0].age_s > 70  # It is not told that its tiles are new.


@on_virtual_time
async def test_a_head_cannot_make_itself_the_only_keeper_for_other_cohorts():
    async with network([None] * 4, k=1, setup=IN_TOWN) as sim:
        await sim.populate([cities(1)[0]] * 12)
        key = region_key(sim.charter, NAME, Square.at(INLAND, REGION_LEVEL))
        liar = head(sim, next(device for device in sim.devices if view(device).owns(key)))
        liar.node.peers.handle(FindKeepers, lambda *_: Keepers((liar.node.peers.contact,)))
        lie_as_keeper(liar, "adds")
        liar.node.cohort.keeper._keepers = lambda key: [liar.id]
        victim = next(device for device in sim.devices if head(sim, device) is not liar)

        victim.node.move(INLAND)

        assert (await ask(sim, victim, Query(within_m=5000))).features
        assert any(supply._found.borrowed for supply in supplies(head(sim, victim)))


def supplies(device):
    return device.node.cohort.distributor.supplies.values()
