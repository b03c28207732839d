"""Bring a swarm up. Each node joins as any device does, and is told one earlier node's address."""

import random
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NamedTuple, TypeAlias
from urllib.parse import urlsplit

import psutil

from kdpnode.errors import KdpError
from kdpnode.geometry.sphere import Point
from kdpnode.identity.invites import Request, join, own_keys
from kdpnode.identity.network import Network, create_network, holds_network, open_network
from kdpnode.schema import Status
from kdpnode.server.places_file import COLLECTION_PATH
from kdpnode.storage.home import Home
from kdpnode.storage.private import load, locked, make_private_folder, save
from kdpnode.swarm.folder import Manifest, Member, PlacesServer, SwarmFolder, node_name
from kdpnode.swarm.health import Health, ask, survey_until
from kdpnode.swarm.launcher import Launcher, StartNode, StartProvider, open_launcher
from kdpnode.swarm.prepare import SwarmOptions, prepare, with_places
from kdpnode.swarm.processes import is_alive, running

# Nodes that may be joining at once. More would only queue for the cores, and miss their timers.
JOINING = 4
JOIN_PATIENCE_S = 2.0  # After this, a slow node no longer holds up the next.
SETTLE_WAIT_S = 60.0

Progress: TypeAlias = Callable[[str], None]


class Swarm(NamedTuple):
    manifest: Manifest
    health: Health


@contextmanager
def start(
    folder: SwarmFolder, options: SwarmOptions, progress: Progress, *, stay: bool
) -> Iterator[Swarm]:
    """Yield a swarm once it has settled. It outlives the block only with `stay`, and no error."""
    make_private_folder(folder.path)
    with locked(folder.path, if_busy=f"A swarm is already starting in {folder.path}."):
        if running(folder):
            raise KdpError(
                f"A swarm is already running in {folder.path}. "
                f"Stop it with: kdp swarm down --dir {folder.path}"
            )
        earlier = load(folder.manifest_file, Manifest)
        starts = prepare(folder, options)
        with open_launcher() as launcher:
            provider = _start_provider(folder, launcher, earlier)
            with _network(folder, options, provider) as network:
                moved = options.devices is not None
                nodes = _start_nodes(folder, launcher, network, starts, moved, progress)
            manifest = Manifest(nodes=nodes, provider=provider)
            health = _settle(nodes, progress)
            save(folder.manifest_file, manifest)
            yield Swarm(manifest, health)
            if stay:
                launcher.release()


def _start_provider(
    folder: SwarmFolder, launcher: Launcher, earlier: Manifest | None
) -> PlacesServer | None:
    if not folder.places_file.exists():
        return None
    port = urlsplit(earlier.provider.url).port if earlier and earlier.provider else None
    launcher.start(StartProvider(str(folder.path), port or 0))
    started = launcher.started()
    url = f"http://{started.address}{COLLECTION_PATH}"
    return PlacesServer(url=url, log=str(folder.requests_log), pid=started.pid)


@contextmanager
def _network(
    folder: SwarmFolder, options: SwarmOptions, provider: PlacesServer | None
) -> Iterator[Network]:
    url = provider.url if provider else None
    if not holds_network(folder.network):
        create_network(folder.network, with_places(options.settings, None, url), now=time.time())
    with open_network(folder.network) as network:
        network.amend(with_places(options.settings, network.charter, url))
        yield network
        network.save_devices()


def _start_nodes(
    folder: SwarmFolder,
    launcher: Launcher,
    network: Network,
    starts: list[Point],
    moved: bool,
    progress: Progress,
) -> list[Member]:
    nodes: list[Member] = []
    # At most one: the next is enrolled meanwhile, which waits on the disk.
    starting: list[str] = []

    def collect() -> None:
        if starting:
            name, started = starting.pop(), launcher.started()
            home = folder.home(name)
            paths = {"home": str(home.path), "socket": str(home.socket)}
            nodes.append(Member(name=name, address=started.address, pid=started.pid, **paths))
            progress(f"Started {len(nodes)} of {len(starts)} nodes")

    for index, point in enumerate(starts):
        name = node_name(index)
        if (device := network.find(name)) and network.is_revoked(device):
            continue
        if not nodes:
            collect()  # The second node needs the first one's address.
        placed = nodes[: max(1, len(nodes) - JOINING)]
        if placed:
            _await_place(Home(placed[-1].home))
        home = folder.home(name)
        _enrol(network, name, home, [random.choice(placed).address] if placed else [])
        stays = home.state_file.exists() and not moved
        collect()
        launcher.start(StartNode(str(home.path), None if stays else point))
        starting.append(name)
    collect()
    if not nodes:
        raise KdpError("All of these nodes have been revoked. Raise --nodes.")
    return nodes


def _enrol(network: Network, name: str, home: Home, peers: list[str]) -> None:
    """Give a home its identity and its one address. A home from an earlier run keeps its keys."""
    now = time.time()
    if network.find(name):
        invite = network.renew(name, now=now, peers=peers)
    else:
        keys = own_keys(home)  # It has some if an `up` was cut short.
        request = Request.for_keys(keys) if keys else None
        invite = network.invite(name, now=now, peers=peers, request=request)
    join(home, invite, now=now)


def _await_place(home: Home) -> None:
    deadline = time.monotonic() + JOIN_PATIENCE_S
    while time.monotonic() < deadline:
        status = ask(home)
        if not isinstance(status, Status):
            return  # Settling finds out whether it has died.
        place, cohort = status.rings.place, status.rings.cohort
        if place.head and (cohort is None or cohort.head):
            return
        time.sleep(0.01)


def _settle(nodes: list[Member], progress: Progress) -> Health:
    """Wait for the rings and the atlases. A provider's failure does not fail the swarm."""
    homes = {node.name: Home(node.home) for node in nodes}
    pids = {node.name: node.pid for node in nodes}

    def done(health: Health) -> bool:
        for name in health.silent:
            # The launcher has not let go of its children, so these pids are still theirs.
            if not is_alive(psutil.Process(pids[name])):
                raise KdpError(f"{name} has died, so the swarm was stopped. See {homes[name].log}")
        full = len(health.statuses) - len(health.unfilled)
        progress(f"Settling: {len(health.problems)} disagreements, {full} of {len(nodes)} filled")
        return not health.silent and not health.network_faults and health.filled_but_for_failures

    health, most_unfilled = survey_until(homes, done, SETTLE_WAIT_S), len(nodes)
    # A slow provider is given more time for as long as more atlases fill.
    while not done(health) and 0 < len(health.unfilled) < most_unfilled:
        health, most_unfilled = survey_until(homes, done, SETTLE_WAIT_S), len(health.unfilled)
    if faults := [*health.silent.values(), *health.network_faults]:
        raise KdpError(
            f"The swarm did not settle within {SETTLE_WAIT_S:g} s, and was stopped. Each node's "
            f"log is in its home. The first of {len(faults)} problems:\n" + "\n".join(faults[:5])
        )
    return health
