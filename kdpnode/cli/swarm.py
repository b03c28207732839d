"""`kdp swarm` runs many nodes on this machine, each in its own process."""

import shlex
import signal
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import click

from kdpnode.cli.output import json_option, plain, print_json
from kdpnode.cli.paths import FILE, FOLDER
from kdpnode.cli.settings import settings_options, warn_of_paper
from kdpnode.errors import KdpError
from kdpnode.identity.settings import NetworkSettings
from kdpnode.swarm import processes
from kdpnode.swarm.folder import SwarmFolder
from kdpnode.swarm.health import Health, survey_until

SHOWN_PROBLEMS = 20

_folder_option = click.option(
    "--dir",
    "folder",
    required=True,
    type=FOLDER,
    callback=lambda _context, _option, path: path and SwarmFolder(path),
    help="The swarm's folder.",
)


@click.group()
def swarm() -> None:
    """Run many nodes on this machine, each in its own process, on loopback."""


@swarm.command()
@_folder_option
@click.option("--nodes", type=int, help="How many; unless told, one for each device, or 100.")
@click.option("--devices", type=FILE, help="Where the nodes are: a CSV with lat and lon.")
@click.option("--places", type=FILE, help="What to serve: CSV, GeoJSON or .osm.pbf.")
@json_option
@settings_options
def up(
    folder: SwarmFolder,
    nodes: int | None,
    devices: Path | None,
    places: Path | None,
    settings: NetworkSettings,
    as_json: bool,
) -> None:
    """Start a swarm, and return once its rings agree and its atlases are full.

    Whatever is not given is made up. In a stopped swarm's folder it stays as it was.
    """
    from kdpnode.files.devices import read_devices
    from kdpnode.server.places_file import read_any_places
    from kdpnode.swarm.prepare import SwarmOptions
    from kdpnode.swarm.up import start

    began = time.monotonic()
    options = SwarmOptions(
        nodes=nodes,
        devices=read_devices(devices) if devices else None,
        places=read_any_places(places) if places else None,
        settings=settings,
    )
    with showing_progress() as progress, start(folder, options, progress, stay=True) as started:
        manifest, health = started
    _warn(health)
    if unfilled := [*health.unfilled.values()]:
        click.echo(plain(f"Warning: {len(unfilled)} atlases are not full. {unfilled[0]}"), err=True)
    if as_json:
        print_json(manifest)
        return
    click.echo(f"Up in {time.monotonic() - began:.1f} s. {_summary(health)}")
    if manifest.provider:
        made_up = "" if places or not devices else " (made up, unless an earlier run had --places)"
        click.echo(plain(f"The provider `places`{made_up} logs to {manifest.provider.log}"))
    click.echo(plain(f"Ask: kdp --home {shlex.quote(manifest.nodes[0].home)} query --nearest 5"))
    click.echo(plain(f"Stop: kdp swarm down --dir {shlex.quote(str(folder.path))}"))


@swarm.command()
@_folder_option
@click.option(
    "--wait",
    "wait_s",
    type=click.FloatRange(0, 3600),
    default=10,
    show_default=True,
    metavar="SECONDS",
    help="How long the rings may take to agree.",
)
@json_option
def status(folder: SwarmFolder, wait_s: float, as_json: bool) -> None:
    """Check that all nodes are alive, the rings right and the atlases full. Exits with 1 if not."""
    manifest = folder.manifest()
    homes = {node.name: folder.home(node.name) for node in manifest.nodes}
    health = survey_until(homes, lambda health: not health.faults, wait_s)
    alive = processes.running(folder)
    if not alive and not as_json:
        raise folder.stopped()
    dead = [name for name in health.silent if name not in alive]
    problems = [
        f"{name} is dead. Bring it back with: kdp --home {shlex.quote(str(homes[name].path))} run"
        if name in dead
        else f"{name} is silent. {cause}"
        for name, cause in health.silent.items()
    ]
    if manifest.provider and folder.provider.path.name not in alive:
        problems.insert(0, "the provider `places` is dead. Take the swarm down and up again.")
    problems += health.faults
    _warn(health)
    if as_json:
        print_json(
            {
                "ok": not problems,
                "nodes": len(homes),
                "alive": len(homes) - len(dead),
                "ready": sum(each.ready for each in health.statuses.values()),
                "clusters": _clusters(health),
                "dead": dead,
                "problems": problems,
            }
        )
    else:
        agreed = health.statuses and not health.problems
        click.echo(_summary(health) + (" The rings agree." if agreed else ""))
        for problem in problems[:SHOWN_PROBLEMS]:
            click.echo(plain(f"Problem: {problem}"))
        if len(problems) > SHOWN_PROBLEMS:
            click.echo(f"There are {len(problems)} problems in all; --json lists them.")
    sys.exit(bool(problems))


@swarm.command()
@_folder_option
@json_option
def down(folder: SwarmFolder, as_json: bool) -> None:
    """Stop the swarm's processes. Its files stay, so `up` brings the same nodes back."""
    stopped = processes.down(folder)
    if as_json:
        print_json({"stopped": stopped})
    else:
        click.echo(f"Stopped {stopped} processes." if stopped else "The swarm was not running.")


@swarm.command()
@_folder_option
@click.option("--tracks", required=True, type=FILE, help="A CSV with user, time, lat and lon.")
@click.option("--speed", default=1.0, show_default=True, help="How much faster than real time.")
@json_option
def move(folder: SwarmFolder, tracks: Path, speed: float, as_json: bool) -> None:
    """Move the nodes along tracks: the first node as the file's first user, and so on."""
    from kdpnode.files.tracks import read_tracks
    from kdpnode.swarm.move import move as move_along

    homes = [folder.home(node.name) for node in folder.manifest().nodes]
    with showing_progress() as progress:
        moved = move_along(homes, [*read_tracks(tracks).values()], speed=speed, progress=progress)
    if as_json:
        print_json(moved)
    else:
        click.echo(
            f"Made {moved.moves} moves with {moved.nodes} of {len(homes)} nodes, "
            f"and skipped {moved.skipped} fixes to keep up."
        )
    if lost := moved.unreachable:
        raise KdpError(
            f"{len(lost)} nodes did not answer, such as {lost[0]}. See: kdp swarm status"
        )


@contextmanager
def showing_progress() -> Iterator[Callable[[str], None]]:
    """Yield a function that rewrites one line on a terminal, and adds a line a second to a log."""
    live, shown_at = sys.stderr.isatty(), -1e9

    def show(text: str) -> None:
        nonlocal shown_at
        if time.monotonic() - shown_at >= (0.1 if live else 1.0):
            shown_at = time.monotonic()
            click.echo(f"\r\x1b[K{text}" if live else text, nl=not live, err=True)

    # Work that takes this long is also work that must be undone if it is told to stop.
    handler = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        yield show
    finally:
        signal.signal(signal.SIGTERM, handler)
        if live:
            click.echo("\r\x1b[K", nl=False, err=True)


def _clusters(health: Health) -> dict[str, int]:
    rings = [status.rings for status in health.statuses.values()]
    return {
        "place": len({each.place.head for each in rings} - {None}),
        "cohort": len({each.cohort.head for each in rings if each.cohort} - {None}),
    }


def _summary(health: Health) -> str:
    ready = sum(status.ready for status in health.statuses.values())
    clusters = ", ".join(f"{ring} {count}" for ring, count in _clusters(health).items() if count)
    total = len(health.statuses) + len(health.silent)
    return f"{ready} of {total} nodes are ready. Clusters: {clusters or 'none'}."


def _warn(health: Health) -> None:
    if health.statuses:
        warn_of_paper(next(iter(health.statuses.values())).mechanism)
        if health.shortfall:
            click.echo(f"Warning: {health.shortfall}.", err=True)
