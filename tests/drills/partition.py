"""Cut a network of real processes in two for longer than every timeout, and heal it. Needs root.

python -m tests.drills.partition [--nodes 120] [--seconds 225] [--dir DIR]
"""

import argparse
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager
from random import Random
from typing import NamedTuple

from kdpnode.files.city import make_city
from kdpnode.geometry.sphere import Point
from kdpnode.identity.charter import ProviderSpec
from kdpnode.identity.invites import join
from kdpnode.identity.network import create_network
from kdpnode.identity.settings import NetworkSettings
from kdpnode.storage.home import Home
from kdpnode.swarm.health import survey
from kdpnode.swarm.launcher import Launcher, StartNode
from kdpnode.transport import limits
from tests.drills.answers import Judge, check_logs, keepers_among, scratch_folder
from tests.support.namespaces import HUB, Internet, isolate
from tests.support.pygeoapi import pygeoapi

ONE_RING_S = 30
LONGEST_TIMEOUT_S = limits.IDLE_S + limits.SWEEP_S

# The swarm's fork server, with its nodes on the host's address in place of loopback.
FORK_SERVER = "import sys, kdpnode.swarm.fork_server as s; s.HOST = sys.argv[1]; s.main()"


class Device(NamedTuple):
    name: str
    home: Home
    position: Point


@contextmanager
def launcher_on(host):
    with host.entered():
        server = subprocess.Popen(
            [sys.executable, "-c", FORK_SERVER, host.address],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            bufsize=0,
        )
    try:
        yield Launcher(server)
    finally:
        server.communicate()


def start(folder, url, k, launchers, positions):
    """Start the nodes on alternate sides, each told one earlier node's address."""
    settings = NetworkSettings(k=k, providers=(ProviderSpec("places", "ogc", url),))
    network = create_network(folder / "network", settings, now=time.time())
    sides, addresses, rng = ([], []), [], Random(0)
    for index, position in enumerate(positions):
        side = index % 2
        device = Device(f"n{index + 1}", Home(folder / f"n{index + 1}"), position)
        peers = [rng.choice(addresses)] if addresses else []
        join(
            device.home, network.invite(device.name, now=time.time(), peers=peers), now=time.time()
        )
        launchers[side].start(StartNode(str(device.home.path), position))
        addresses.append(launchers[side].started().address)
        sides[side].append(device)
    return sides


def clusters(devices):
    """Count the clusters of the place ring and of the cohort ring."""
    statuses = survey({device.name: device.home for device in devices}).statuses.values()
    assert not any(status.network.forwarder for status in statuses), "a node took a forwarder"
    return (
        len({status.rings.place.head for status in statuses}),
        len({status.rings.cohort.head for status in statuses}),
    )


def report(event, devices, recovery, judge):
    shape = "{} place clusters and {} cohorts".format(*clusters(devices))
    print(f"{event}: {len(devices)} nodes in {shape}, {recovery}")
    journey_s = judge.check_journey(devices[-1])
    print(f"    to a new region and back, with exact answers, in {journey_s:.1f} s", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nodes", type=int, default=120)
    parser.add_argument("--seconds", type=float, default=LONGEST_TIMEOUT_S + 30, help="of the cut")
    parser.add_argument("-k", type=int, default=20)
    parser.add_argument("--dir", help="a new folder for homes and logs, which is kept")
    args = parser.parse_args()
    isolate()
    with ExitStack() as stack:
        folder, city = stack.enter_context(scratch_folder(args.dir)), make_city()
        internet, judge = Internet(folder), Judge(city.places)
        table = judge.write_csv(folder / "places.csv")
        url = stack.enter_context(pygeoapi(table, HUB, max_items=10_000))
        hosts = internet.host(), internet.host()
        launchers = [stack.enter_context(launcher_on(host)) for host in hosts]
        sides = start(folder, url, args.k, launchers, city.homes(args.nodes))
        everyone = [*sides[0], *sides[1]]
        report("started", everyone, judge.recovery(everyone, time.monotonic()), judge)

        split = " and ".join(str(len(keepers_among(side))) for side in sides)
        print(f"the cut leaves the sides {split} keepers")
        hosts[0].cut_off(hosts[1])
        cut_at = time.monotonic()
        for side, recovery in zip(sides, judge.recoveries(sides, cut_at), strict=True):
            report("cut off", side, recovery, judge)
        time.sleep(max(0, cut_at + args.seconds - time.monotonic()))
        for side in sides:
            report("still apart", side, judge.recovery(side, time.monotonic()), judge)

        hosts[0].reconnect()
        healed_at = time.monotonic()
        recovery = judge.recovery(everyone, healed_at)
        report(f"healed after {healed_at - cut_at:.0f} s", everyone, recovery, judge)
        check_logs(everyone)
        print(f"All {judge.answers} answers were exact. They held {judge.places_found} places.")
        assert recovery.rings_s <= ONE_RING_S, f"one ring took more than {ONE_RING_S} s"


if __name__ == "__main__":
    main()
