import stat
import time

import pytest
import trio

from kdpnode.errors import NoPosition
from kdpnode.geometry.sphere import Point
from kdpnode.node.clock import SuspendAwareClock
from kdpnode.node.memory import Memory
from kdpnode.storage.private import load, save
from kdpnode.wire.links import Contact
from tests.support.simulated import CITY, network, on_virtual_time

FORMAT_1 = """{
  "format": 1,
  "place": [22189, 49731],
  "position": {"lat": 39.91, "lon": 116.4},
  "source": "fixed",
  "peers": [["AAECAwQFBgcICQoLDA0ODw==", "192.0.2.1:7420", null]]
}"""


def test_the_state_file_of_format_1_opens_and_is_written_for_its_owner_only(tmp_path):
    (tmp_path / "old").write_text(FORMAT_1)
    memory = load(tmp_path / "old", Memory)
    peers = (Contact(bytes(range(16)), "192.0.2.1:7420"),)
    assert memory == Memory(
        place=(22189, 49731), position=Point(39.91, 116.4), source="fixed", peers=peers
    )

    save(tmp_path / "new", memory)

    assert load(tmp_path / "new", Memory) == memory
    assert stat.S_IMODE((tmp_path / "new").stat().st_mode) == 0o600


@pytest.mark.skipif(not hasattr(time, "CLOCK_BOOTTIME"), reason="needs Linux's clocks")
def test_the_daemons_clock_counts_the_time_that_the_machine_slept(monkeypatch):
    slept = {time.CLOCK_BOOTTIME: 8 * 3600.0, time.CLOCK_MONOTONIC: 5.0}
    monkeypatch.setattr(time, "clock_gettime", slept.__getitem__)
    assert SuspendAwareClock().current_time() == 8 * 3600


@on_virtual_time
async def test_a_restart_keeps_a_fixed_position_and_drops_one_that_had_a_lifetime():
    async with network(2) as sim:
        fixed, roaming = sim.devices
        fixed.node.move(CITY.centre)
        roaming.node.move(CITY.centre, ttl_s=600)
        anchors = [device.node.tracker.anchor for device in sim.devices]
        for device in sim.devices:
            sim.crash(device)
            await trio.sleep(1)
            await sim.start(device)

        assert fixed.node.where() == CITY.centre
        with pytest.raises(NoPosition):
            roaming.node.where()
        roaming.node.move(CITY.centre)
        assert [device.node.tracker.anchor for device in sim.devices] == anchors
