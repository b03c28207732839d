"""`kdp map`."""

import os
import sys
from contextlib import suppress
from pathlib import Path

import click
import trio

from kdpnode.api.tokens import parse_host
from kdpnode.cli.paths import FOLDER
from kdpnode.client import Client
from kdpnode.errors import BadInput
from kdpnode.map.server import serve_map
from kdpnode.map.watch import Watch
from kdpnode.storage.home import Home
from kdpnode.swarm import processes
from kdpnode.swarm.folder import SwarmFolder


@click.command("map")
@click.option(
    "--dir",
    "folder",
    type=FOLDER,
    help="Show this swarm and its rings.  [default: this home's node]",
)
@click.option(
    "--port",
    type=click.IntRange(0, 65535),
    default=0,
    metavar="PORT",
    help="The port on loopback.  [default: a free one]",
)
@click.option(
    "--http-host",
    multiple=True,
    metavar="NAME",
    help="Also accept requests for this host name, from your reverse proxy. May be repeated.",
)
@click.option("--no-open", is_flag=True, help="Only print the link.")
@click.pass_obj
def map_command(
    home: Home, folder: Path | None, port: int, http_host: tuple[str, ...], no_open: bool
) -> None:
    """Search on a local page, and see who saw what. It loads nothing from the internet."""
    hosts = [parse_host(name) for name in http_host]
    if hosts and not port:
        raise BadInput("--http-host needs --port PORT, for the reverse proxy to forward to")
    subject = _running_swarm(SwarmFolder(folder)) if folder else _running_node(home)
    if hosts:
        click.echo(_advice_for_phones(None if folder else home, hosts[0]), err=True)
    note = "The map is at this link, which works once. Ctrl-C stops it."

    def show_link(link: str) -> None:
        nonlocal note
        with suppress(BrokenPipeError):  # A script may read the first link and no more.
            click.echo(note, err=True)
            click.echo(link)
        note = "That link has been used. For another tab:"

    trio.run(serve_map, subject, port, hosts, show_link, not no_open and _at_a_desktop())


def _advice_for_phones(home: Home | None, host: str) -> str:
    advice = f"On a phone, open https://{host}/ and sign in with"
    if home is None:
        return f"{advice} the link below."
    return (
        f"{advice} a token from: {home.kdp} token create NAME --scope query --origin https://{host}"
    )


def _running_swarm(folder: SwarmFolder) -> Watch:
    watch = Watch(folder)
    if not processes.running(folder):
        raise folder.stopped()
    return watch


def _running_node(home: Home) -> Home:
    with Client(home) as client:
        client.status()
    return home


def _at_a_desktop() -> bool:
    # With no display, `webbrowser` would start a text browser, which cannot draw the page.
    graphical = sys.platform == "darwin" or {"DISPLAY", "WAYLAND_DISPLAY"} & os.environ.keys()
    return bool(graphical) and sys.stdout.isatty()
