import os
import subprocess
import sys
from contextlib import nullcontext

import pytest
import trio

from kdpnode.geometry.sphere import Point
from kdpnode.overlay.head import Head
from kdpnode.sim.chaos import play
from kdpnode.sim.scheduler import run_virtual
from kdpnode.sim.simulation import Setup, simulate
from kdpnode.sim.watchdog import BrokenInvariant, Watchdog
from tests.support.simulated import CITY, members, network, on_virtual_time

REPLAY = """
from kdpnode.sim.chaos import play
from kdpnode.sim.scheduler import run_virtual
print(run_virtual(play, 5, range(8, 9)))
"""


@pytest.mark.parametrize("seed", [1, 7, 8])
def test_a_network_keeps_its_invariants_under_faults_and_then_settles(seed):
    story = run_virtual(play, seed, range(22, 26))
    assert story.answered and story.faults


def test_one_seed_replays_one_run_in_any_process():
    def run(hash_seed):
        environment = os.environ | {"PYTHONHASHSEED": hash_seed}
        return subprocess.check_output([sys.executable, "-c", REPLAY], env=environment)

    assert b"messages=" in (first := run("1")) and first == run("2")


@pytest.mark.parametrize("broken", [False, True])
@on_virtual_time
async def test_the_watchdog_catches_a_head_that_counts_lapsed_leases(monkeypatch, broken):
    async with simulate(Setup(seed=0, places=CITY.places[:50], charter={"k": 6})) as sim:
        watchdog = Watchdog(sim)
        await sim.populate(CITY.homes(6))
        if broken:
            monkeypatch.setattr(Head, "leased", lambda head: list(head._state.view.members))
            monkeypatch.setattr(Head, "_check", lambda *_: trio.Event().wait())
        await trio.sleep(20)
        watchdog.check()
        assert sim.service.requests

        *_, mover, victim = members(sim, sim.devices[0])
        sim.crash(victim, silent=True)
        await trio.sleep(20)
        mover.node.move(Point(10, 10))
        await trio.sleep(20)

        with pytest.raises(BrokenInvariant, match=r"cohort|k leases") if broken else nullcontext():
            watchdog.check()


@on_virtual_time
async def test_a_frozen_node_runs_nothing_until_it_thaws():
    async with network(2) as sim:
        device, ticks = sim.devices[1], []

        async def tick():
            while True:
                await trio.sleep(1)
                ticks.append(None)

        device.life.start_soon(tick)
        await trio.sleep(2.5)
        sim.freeze(device)
        await trio.sleep(60)
        assert len(ticks) == 2

        sim.thaw(device)
        await trio.sleep(0.5)
        assert len(ticks) == 3
