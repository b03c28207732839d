"""Run a network as the docs say to, on devices behind real NAT, and break it. Needs root.

python -m tests.drills.nat [--places FILE] [--dir DIR] [SCENE ...]
"""

import argparse
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from random import Random
from statistics import median
from timeit import repeat

from kdpnode.address import format_address
from kdpnode.client import Client
from kdpnode.files.city import make_city
from kdpnode.files.places import read_places
from kdpnode.geometry.sphere import Point, travel
from kdpnode.schema import Status
from kdpnode.server.places_file import COLLECTION_PATH
from kdpnode.storage.home import Home
from kdpnode.swarm.health import ask
from tests.drills.answers import Judge, check_logs, keepers_among, scratch_folder
from tests.support.gpsd import running_gpsd, write_nmea_log
from tests.support.namespaces import HUB, HUB6, IPV6, Internet, isolate
from tests.support.programs import KDP, kdp
from tests.support.pygeoapi import pygeoapi
from tests.support.waiting import wait_for

PORT = 7420
REVOCATION_S = 30
TIMED_QUERIES = 21


class Device:
    def __init__(self, name, folder, host, position):
        self.name, self.home, self.host, self.position = name, Home(folder / name), host, position
        self.process = None

    @property
    def address(self):
        return format_address(self.host.address, PORT)

    def kdp(self, *args, **options):
        with self.host.entered():
            return kdp("--home", self.home.path, *args, **options)

    def start(self, *flags):
        command = [*KDP, "--home", self.home.path, "run", *flags]
        with self.host.entered(), self.home.log.open("a") as log:
            self.process = subprocess.Popen(command, stdout=log, stderr=log)
        wait_for(lambda: self.process.poll() is not None or isinstance(ask(self.home), Status), 120)
        assert self.process.poll() is None, f"see {self.home.log}"

    def status(self):
        status = ask(self.home)
        assert isinstance(status, Status), status
        return status

    def kill(self):
        self.process.kill()
        self.process.wait()
        self.process = None


class Club:
    """A network, made and run with the command line alone."""

    def __init__(self, folder, judge, positions, url, *settings):
        self.folder, self.judge, self.positions = folder, judge, iter(positions)
        self.devices = []
        folder.mkdir()
        self.network("create", "--provider", f"places=ogc:{url}", *settings)

    @property
    def online(self):
        return [device for device in self.devices if device.process]

    def network(self, command, *args):
        return kdp("network", command, "--dir", self.folder / "club", *args)

    def invite(self, host, *options):
        device = Device(f"d{len(self.devices) + 1}", self.folder, host, next(self.positions))
        invite = self.folder / f"{device.name}.invite"
        self.network("invite", device.name, *options, "--out", invite)
        device.kdp("join", invite)
        self.devices.append(device)
        return device

    def add(self, host, *flags, peer=None):
        device = self.invite(host, *(["--peer", peer] if peer else []))
        device.start(*fixed_position(device), *flags)
        return device

    def cohort_head(self):
        head = self.online[0].status().rings.cohort.head
        return next(device for device in self.online if device.status().id == head)

    def expect_recovery(self, event, since=None):
        recovery = self.judge.recovery(self.online, since or time.monotonic())
        journey_s = self.judge.check_journey(self.online[-1])
        print(f"{event}: {len(self.online)} devices, {recovery}")
        print(f"    to a new region and back, with exact answers, in {journey_s:.1f} s", flush=True)

    def expect_reachable(self, *reachable):
        """Check that each device has found out for itself whether it needs a forwarder."""
        ids = [device.status().id for device in reachable]
        for device in self.online:
            allowed = [None] if device in reachable else ids
            wait_for(lambda: device.status().network.forwarder in allowed)  # noqa: B023

    def lose(self, event, *devices):
        """Cut the power: no peer is told, not even by a closed connection."""
        for device in devices:
            device.host.cut_off()
        since = time.monotonic()
        for device in devices:
            device.kill()
        self.expect_recovery(event, since)

    def revive(self, event, device):
        device.host.reconnect()
        since = time.monotonic()
        device.start()
        self.expect_recovery(event, since)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for device in self.online:
            device.kill()
        check_logs(self.devices)


def fixed_position(device):
    return ["--position", f"{device.position.lat},{device.position.lon}"]


def forty_two(internet, new_club):
    """Two devices are reachable. The invites name only the first."""
    with new_club() as club, ExitStack() as gpsd:
        first = club.add(internet.host())
        second = club.add(internet.host(), peer=first.address)
        rover, *others = [club.invite(internet.host_behind()) for _ in range(40)]
        log = write_nmea_log(club.folder / "rover.nmea", [rover.position] * 3600)
        with rover.host.entered():
            gpsd.enter_context(running_gpsd(log, port=2947, cycle_s=0.5))
        rover.start("--gpsd")
        with ThreadPoolExecutor(3) as pool:
            list(pool.map(lambda device: device.start(*fixed_position(device)), others))
        club.expect_recovery("the last device has started")
        club.expect_reachable(first, second)
        assert rover.status().position.source == "gpsd"
        time_queries(rover)

        keepers = [device for device in keepers_among(club.online) if device in others]
        others = list(dict.fromkeys(keepers + others))
        club.lose(f"20 go offline, with {len(keepers)} keepers", *others[:20])
        club.lose("the first reachable peer dies", first)
        club.expect_reachable(second)
        since = time.monotonic()
        internet.roam(rover.host)
        club.expect_recovery("a device behind NAT changes address", since)
        club.revive("the first comes back", first)
        club.lose("the second reachable peer dies", second)
        club.expect_reachable(first)
        club.revive("the second comes back", second)

        since = time.monotonic()
        internet.renumber(first.host)
        club.expect_recovery("a reachable peer changes address", since)
        wait_for(lambda: first.status().network.address == first.address)
        club.expect_reachable(first, second)
        club.lose("the other dies, and no invite names the new address", second)
        club.revive("it comes back", second)
        club.expect_reachable(first, second)

        renew(club, others[-1])
        head = club.cohort_head()
        revoke(club, head, by=next(device for device in others[20:] if device is not head))


def time_queries(device):
    """Time a query behind NAT. The command's time includes starting Python."""

    def median_ms(query):
        return 1000 * median(repeat(query, number=1, repeat=TIMED_QUERIES))

    assert device.status().network.forwarder
    with Client(device.home) as client:
        client.query(within_m=1000)
        client_ms = median_ms(lambda: client.query(within_m=1000))
    command_ms = median_ms(lambda: device.kdp("query", "--within", "1km"))
    print(
        f"a query behind NAT, median of {TIMED_QUERIES}: "
        f"{client_ms:.1f} ms by client, {command_ms:.0f} ms by kdp query",
        flush=True,
    )


def renew(club, device):
    before, renewal = device.status(), club.folder / "renewal"
    club.network("renew", device.name, "--days", "700", "--out", renewal)
    device.kdp("join", renewal)
    since = time.monotonic()
    wait_for(lambda: device.status().certificate_expires > before.certificate_expires)
    print(f"a running node takes up its renewal after {time.monotonic() - since:.1f} s")
    after = device.status()
    assert (after.id, after.anchor) == (before.id, before.anchor)


def revoke(club, device, by):
    revoked, others = device.status().id, [each for each in club.online if each is not device]

    def cut_off():
        statuses = [each.status() for each in others]
        return device.status().network.links == 0 and all(
            status.charter_version == 2
            and revoked not in status.rings.place.members + status.rings.cohort.members
            for status in statuses
        )

    club.network("revoke", device.name)
    since = time.monotonic()
    by.kdp("charter", "apply", club.folder / "club" / "charter.json")
    wait_for(cut_off, REVOCATION_S)
    print(f"a revoked head is cut off everywhere after {time.monotonic() - since:.1f} s")
    assert "revoked" in device.kdp("query", "--within", "1km", check=False).stderr
    print(f"the rest, while it still runs: {club.judge.recovery(others, since)}")


def ipv6(internet, new_club):
    with new_club("-k", "4", over_ipv6=True) as club:
        first = club.add(internet.host(IPV6))
        second = club.add(internet.host(IPV6), peer=first.address)
        for _ in range(3):
            host = internet.host(IPV6)
            host.nft("""
                table inet firewall {
                    chain in { type filter hook input priority 0; tcp flags == syn drop; }
                }
            """)
            club.add(host)
        club.expect_recovery("IPv6 only, with three behind firewalls")
        club.expect_reachable(first, second)
        assert second.status().network.address == second.address


def one_named_peer(internet, new_club):
    """The only reachable peer is known by name."""
    with new_club("-k", "4") as club:
        first = club.add(internet.host())
        internet.name("pi.example.org", first.host.address)
        for _ in range(4):
            club.add(internet.host_behind(), peer=f"pi.example.org:{PORT}")
        club.expect_recovery("one reachable peer, known by name")
        club.expect_reachable(first)

        since = time.monotonic()
        internet.renumber(first.host)
        internet.name("pi.example.org", first.host.address)
        club.expect_recovery("its address changes, and the name follows", since)


def one_home(internet, new_club):
    """A router forwards another port to one device. Two more share that router, and two another."""
    with new_club("-k", "4") as club:
        home, office = internet.router(), internet.router()
        host, outside = internet.host_behind(home), f"{home.address}:17420"
        home.forward_port(17420, host, PORT)
        pi = club.add(host, "--advertise", outside)
        for _ in range(2):
            club.add(internet.host_behind(office), peer=outside)
        for _ in range(2):  # The router does not loop its forwarded port back to them.
            club.add(internet.host_behind(home), peer=pi.address)
        club.expect_recovery("--advertise, and several devices behind each NAT")
        club.expect_reachable(pi)
        assert pi.status().network.address == outside
        club.lose("a keeper dies", next(d for d in keepers_among(club.online) if d is not pi))


SCENES = {scene.__name__: scene for scene in (forty_two, ipv6, one_named_peer, one_home)}


def positions_among(places):
    """Return spots near places, rounded so that NMEA's minutes hold them exactly."""
    rng, points = Random(0), [place for place in places if place.geometry["type"] == "Point"]
    corners = [Point(*place.geometry["coordinates"][1::-1]) for place in rng.choices(points, k=42)]
    spots = [travel(corner, rng.uniform(0, 6), 200) for corner in corners]
    return [Point(round(spot.lat, 5), round(spot.lon, 5)) for spot in spots]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scenes", nargs="*", metavar="SCENE", help=", ".join(SCENES))
    parser.add_argument("--places", help="a file of points with a category")
    parser.add_argument("--dir", help="a new folder for homes and logs, which is kept")
    args = parser.parse_args()
    if unknown := set(args.scenes) - set(SCENES):
        parser.error(f"no such scene: {', '.join(unknown)}")
    isolate()
    with ExitStack() as stack:
        folder = stack.enter_context(scratch_folder(args.dir))
        places = read_places(args.places) if args.places else make_city().places
        internet, judge = Internet(folder), Judge(places)
        table = judge.write_csv(folder / "places.csv")
        url = stack.enter_context(pygeoapi(table, HUB, max_items=10_000))
        command = [*KDP, "provider", "serve", table, "--listen", f"[{HUB6}]:8000"]
        server = stack.enter_context(subprocess.Popen(command, stdout=subprocess.PIPE))
        stack.callback(server.terminate)
        assert server.stdout.readline().startswith(b"Serving")

        for name in args.scenes or SCENES:

            def new_club(*settings, over_ipv6=False, name=name):
                provider = f"http://[{HUB6}]:8000{COLLECTION_PATH}" if over_ipv6 else url
                return Club(folder / name, judge, positions_among(places), provider, *settings)

            SCENES[name](internet, new_club)
        assert judge.places_found
        print(f"All {judge.answers} answers were exact. They held {judge.places_found} places.")


if __name__ == "__main__":
    main()
