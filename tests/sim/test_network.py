from random import Random

import pytest
import trio

from kdpnode.sim.host import End, Host
from kdpnode.sim.network import AccessLink, Delay, Network
from kdpnode.sim.scheduler import DEVICE, run_virtual, seeded_order

SLOW = AccessLink(0.15, 1e6, 1e6)
BULK = bytes(range(250)) * 2000  # Four seconds at 1 Mbit/s.


def arrivals(links, sends, *, close=False):
    """Send each (sender, receiver, frames) on a stream of its own; return (time, bytes) of each."""

    async def run():
        network = Network(Delay(0, 0, 0.001), Random(0))
        network.links.update(links)
        logs = [[] for _ in sends]
        async with trio.open_nursery() as nursery:
            nursery.start_soon(network.run)
            for log, (sender, receiver, frames) in zip(logs, sends, strict=True):
                ours, theirs = (End(Host(network, {}, at, None), None) for at in (sender, receiver))
                ours.other, theirs.other = theirs, ours
                nursery.start_soon(
                    theirs.pump, lambda data, log=log: log.append((trio.current_time(), data))
                )
                for frame in frames:
                    ours.send(frame)
                if close:
                    ours.close()
            await trio.sleep(60)
            nursery.cancel_scope.cancel()
        return logs

    return run_virtual(run)


def test_a_large_frame_arrives_bit_by_bit_and_delays_its_own_stream():
    (log,) = arrivals({"a": SLOW, "b": SLOW}, [("a", "b", [BULK, b"ping"])])
    assert b"".join(data for _, data in log) == BULK + b"ping"
    assert log[0][0] < 0.2 and log[-1][0] == pytest.approx(4.15, abs=0.01)


@pytest.mark.parametrize("routes", [("ab", "ac"), ("ba", "ca")])
def test_streams_take_turns_on_a_devices_link(routes):
    logs = arrivals({"a": SLOW}, [(*route, [BULK]) for route in routes])
    assert [log[-1][0] for log in logs] == pytest.approx([8.07, 8.07], abs=0.05)


def test_a_close_loses_what_the_kernel_had_not_taken():
    (log,) = arrivals({"a": SLOW}, [("a", "b", [BULK])], close=True)
    assert 60_000 < sum(len(data) for _, data in log) < 80_000


def steps(seed, extra):
    log = []

    async def work(device, pause_s):
        DEVICE.set(device)
        for _ in range(20):
            await trio.sleep(pause_s)
            if device < 6:
                log.append((trio.current_time(), device))

    async def run():
        with seeded_order(seed):
            async with trio.open_nursery() as nursery:
                for device in range(6):
                    nursery.start_soon(work, device, 0.1)
                    if extra:
                        nursery.start_soon(work, 6 + device, 0.1 / (1 + device))

    run_virtual(run)
    return log


def test_further_tasks_change_neither_the_order_nor_the_times_of_the_rest():
    assert steps(1, extra=True) == steps(1, extra=False) != steps(2, extra=False)
    log = steps(1, extra=False)
    orders = {tuple(device for _, device in log[at : at + 6]) for at in range(0, 120, 6)}
    assert len(orders) > 10
