"""`kdp provider serve` makes a file of places into a provider."""

import logging
import shlex
import signal
import socket
from collections.abc import Awaitable, Callable
from functools import partial
from ipaddress import ip_address
from pathlib import Path

import click
import trio

from kdpnode.address import format_address, parse_address
from kdpnode.api.loopback import HOST, check_host
from kdpnode.cli.output import json_option, plain, print_json
from kdpnode.cli.paths import FILE
from kdpnode.daemon.process import raise_descriptor_limit, ungrouped
from kdpnode.errors import KdpError
from kdpnode.server.osm_file import ATTRIBUTION, is_osm
from kdpnode.server.places_file import COLLECTION, COLLECTION_PATH, PlacesFile, read_any_places
from kdpnode.server.serve import serve_places
from kdpnode.storage.home import Home

DEFAULT_PORT = 7480


@click.group()
def provider() -> None:
    """Be a network's provider of places."""


@provider.command()
@click.argument("file", type=FILE)
@click.option(
    "--listen",
    default=f"{HOST}:{DEFAULT_PORT}",
    show_default=True,
    metavar="[HOST:]PORT",
    help="Where to serve. Whoever can reach it can read every place.",
)
@click.option(
    "--http-host",
    "hosts",
    multiple=True,
    metavar="NAME",
    help="A name under which a reverse proxy passes requests on to loopback.",
)
@click.option(
    "--key",
    "keys",
    multiple=True,
    metavar="KEY",
    help="From OpenStreetMap, also serve whatever has this key, such as natural.",
)
@click.option("--log", type=FILE, help="Append a line of JSON for each request to this file.")
@json_option
@click.pass_obj
def serve(
    home: Home,
    file: Path,
    listen: str,
    hosts: tuple[str, ...],
    keys: tuple[str, ...],
    log: Path | None,
    as_json: bool,
) -> None:
    """Serve a CSV, GeoJSON or .osm.pbf file as an OGC API Features collection.

    It runs until it is stopped, and reads the file again whenever that changes.
    """
    if keys and not is_osm(file):
        raise click.UsageError("--key is for OpenStreetMap files; others are served whole.")
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s", level=logging.INFO)
    raise_descriptor_limit()
    with _listen(listen) as listener:
        if log:
            log.touch(mode=0o600)
        places = PlacesFile(file, partial(read_any_places, file, keys))
        host, port = listener.getsockname()[:2]
        bound = ip_address(host)
        name = socket.gethostname() if bound.is_unspecified else host
        url = f"http://{format_address(name, port)}{COLLECTION_PATH}"
        _announce(home, file, places.snapshot.count, url, as_json)
        names = [each.lower() for each in (*hosts, name, f"[{name}]")]
        # On loopback, a web page must not read the file by pointing its own name here.
        guard = partial(check_host, others=names) if bound.is_loopback else None
        with ungrouped():
            trio.run(_until_signal, partial(serve_places, places, listener, log=log, guard=guard))


async def _until_signal(work: Callable[[], Awaitable[None]]) -> None:
    with trio.open_signal_receiver(signal.SIGTERM, signal.SIGINT) as signals:
        async with trio.open_nursery() as nursery:
            nursery.start_soon(work)
            await anext(signals)
            nursery.cancel_scope.cancel()


def _listen(address: str) -> socket.socket:
    host, port = parse_address(address, default_host=HOST)
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        return socket.create_server((host, port), family=family, backlog=socket.SOMAXCONN)
    except OSError as error:
        cause = (error.strerror or "").partition(" (")[0]
        raise KdpError(
            f"cannot listen on {format_address(host, port)}: {cause}. Choose another with --listen"
        ) from error


def _announce(home: Home, file: Path, count: int, url: str, as_json: bool) -> None:
    settings = ["--provider", f"{COLLECTION}=ogc:{url}"]
    if is_osm(file):
        settings += ["--attribution", f"{COLLECTION}={ATTRIBUTION}"]
    step = f"{home.kdp} network create --join -k 1 {shlex.join(settings)}"
    if as_json:
        print_json({"url": url, "places": count, "next": step})
        return
    click.echo(plain(f"Serving {count:,} places from {file} at {url}"))
    click.echo("Leave this running. For a network of one, in another terminal:")
    click.echo(plain(f"Next: {step}"))
