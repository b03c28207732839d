"""Revocations reach every node, whichever charters the owner signs afterwards."""

import pytest
import trio
from msgspec.structs import replace

from kdpnode.errors import BadInput
from tests.support.simulated import network, on_virtual_time, until

NO_PLACES = {"places": []}


def signed(sim, base, **changes):
    return sim.authority.sign_charter(replace(base, **changes))


def all_revoke(devices, outcast):
    return all(outcast.id in device.node.charter().revoked for device in devices)


@pytest.mark.parametrize("version", [2, 3], ids=["rival", "later"])
@on_virtual_time
async def test_a_newcomer_from_a_restored_folder_learns_the_revocation(version):
    async with network(4, setup=NO_PLACES, k=2) as sim:
        backup, (outcast, *others) = sim.charter, sim.devices
        others[0].node.apply_charter(signed(sim, backup, version=2, revoked={outcast.id}))
        await until(lambda: all_revoke(others, outcast))

        newcomer = await sim.add(None, knows=[others[0]])
        sim.crash(newcomer)
        newcomer.charter = signed(sim, backup, version=version, k=3)
        await sim.start(newcomer)
        others.append(newcomer)
        await until(lambda: all_revoke(others, outcast))
        for device in others:
            sim.stop(device)
        for device in others:
            await sim.start(device)
        await trio.sleep(10)

        assert all_revoke(others, outcast)
        assert {device.node.charter().version for device in others} == {version}
        assert len({device.node.charter() for device in others}) == 1
        assert not outcast.node.peers.links()


@on_virtual_time
async def test_a_refused_charter_changes_nothing_but_its_revocations_count():
    async with network(4, setup=NO_PLACES, k=2) as sim:
        backup, (outcast, *others) = sim.charter, sim.devices
        node = others[0].node
        node.apply_charter(signed(sim, backup, version=3, privacy_radius_m=2000.0))

        with pytest.raises(BadInput, match="never fall"):
            node.apply_charter(signed(sim, backup, version=4))
        with pytest.raises(BadInput, match="Only its revocations"):
            node.apply_charter(signed(sim, backup, version=2, revoked={outcast.id}))

        await until(lambda: all_revoke(others, outcast))
        in_force = {(d.node.charter().version, d.node.charter().privacy_radius_m) for d in others}
        assert in_force == {(3, 2000)}
