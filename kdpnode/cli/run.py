"""`kdp run`."""

import re
from pathlib import Path
from typing import Any

import click
from msgspec.structs import replace
from setproctitle import setproctitle

from kdpnode.address import format_address, parse_address
from kdpnode.api.tokens import parse_host
from kdpnode.daemon.process import without_collections
from kdpnode.daemon.settings import DEFAULT_LISTEN, Settings, load_settings
from kdpnode.errors import BadInput
from kdpnode.geometry.text import parse_point
from kdpnode.storage.home import Home

DEFAULT_GPSD = "127.0.0.1:2947"
SOURCES = ("gpsd", "gpx", "nmea")
STORED = ("listen", "advertise", "http", "http-host", "proxy", "metered", "atlas-budget", *SOURCES)
MIN_ATLAS_BUDGET_BYTES = 64 << 10

_SIZE = re.compile(r"([0-9]{1,12}(?:\.[0-9]+)?) ?(?:([kmg])(i)?)?(b)?")


class _Run(click.Command):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        """Rejoin `--position 39.9, 116.4`, lest click quote its second half in an error."""
        joined: list[str] = []
        for word in args:
            after_value = joined[-2:-1] == ["--position"] or "".join(joined[-1:]).startswith(
                "--position="
            )
            if after_value and not word.startswith("--"):
                joined[-1] += f" {word}"
            else:
                joined.append(word)
        return super().parse_args(ctx, joined)


@click.command(cls=_Run)
@click.option(
    "--listen",
    metavar="HOST:PORT",
    help=f"Where to listen for peers; port 0 picks one.  [default: {DEFAULT_LISTEN}]",
)
@click.option("--advertise", metavar="HOST:PORT", help="The address that peers should dial.")
@click.option(
    "--http",
    type=click.IntRange(0, 65535),
    metavar="PORT",
    help="Also serve the API on 127.0.0.1, behind the token in the home's `token` file.",
)
@click.option(
    "--http-host",
    multiple=True,
    metavar="NAME",
    help="Also accept requests for this host name, from your reverse proxy. May be repeated.",
)
@click.option(
    "--proxy",
    metavar="URL",
    help="Reach providers only through this proxy, such as socks5://127.0.0.1:9050 for Tor.",
)
@click.option(
    "--metered", is_flag=True, default=None, help="Never fetch and keep tiles for the network."
)
@click.option(
    "--atlas-budget",
    metavar="SIZE",
    help="The most that the atlas holds, and downloads in an hour on the move.  [default: 32MiB]",
)
@click.option("--position", metavar="LAT,LON", help="Stay at this position.")
@click.option(
    "--gpsd",
    is_flag=False,
    flag_value=DEFAULT_GPSD,
    metavar="[HOST:PORT]",
    help=f"Follow gpsd, at {DEFAULT_GPSD} unless told.",
)
@click.option(
    "--gpx", type=click.Path(exists=True, dir_okay=False), help="Replay the track in a GPX file."
)
@click.option(
    "--nmea",
    type=click.Path(exists=True, dir_okay=False),
    metavar="PATH",
    help="Follow a receiver's NMEA sentences, or replay a log of them.",
)
@click.option(
    "--unset",
    type=click.Choice(STORED),
    multiple=True,
    help="Forget a stored flag. May be repeated.",
)
@click.pass_obj
def run(home: Home, /, position: str | None, unset: tuple[str, ...], **flags: Any) -> None:
    """Run this device's node until it is stopped.

    Flags are stored once they have worked, so later runs need none.
    """
    given = {name: value for name, value in flags.items() if value not in (None, ())}
    if sum(name in given for name in SOURCES) + (position is not None) > 1:
        raise BadInput("give only one of --position, --gpsd, --gpx and --nmea")
    point = None if position is None else parse_point(position)
    if point or "@" in given.get("proxy", ""):
        # Every local user can read a command line, and this one lasts as long as the daemon.
        setproctitle(f"kdp --home {home.path} run")
    settings = _changed(load_settings(home), given, unset)

    with without_collections():  # Imported here, so that help and mistakes need not wait for numpy.
        from kdpnode.daemon.run import run_daemon

    if "gpx" in given:  # Before any peer is troubled.
        from kdpnode.positions.gpx import check_gpx

        check_gpx(given["gpx"])
    if "nmea" in given:
        from kdpnode.positions.nmea import check_nmea

        check_nmea(given["nmea"])
    run_daemon(home, settings, position=point)


def _changed(stored: Settings, given: dict[str, Any], unset: tuple[str, ...]) -> Settings:
    if any(name in given for name in SOURCES):
        unset += SOURCES
    fields = [name.replace("-", "_") for name in unset]
    changes = {name: getattr(Settings(), name) for name in fields} | given
    for name, default_host in {"listen": "::", "advertise": None, "gpsd": "127.0.0.1"}.items():
        if name in given:
            host, port = parse_address(given[name], default_host=default_host)
            if port == 0 and name != "listen":
                raise BadInput(f"--{name} needs a port other than 0")
            changes[name] = format_address(host, port)
    for name in given.keys() & {"gpx", "nmea"}:
        # Not resolved: a link in /dev/serial/by-id outlives the device that it points to.
        changes[name] = str(Path(given[name]).absolute())
    if "atlas_budget" in given:
        changes["atlas_budget"] = _budget_bytes(given["atlas_budget"])
    if "proxy" in given:
        from kdpnode.providers.registry import check_proxy

        check_proxy(given["proxy"])
    if "http_host" in given:
        changes["http_host"] = tuple(map(parse_host, given["http_host"]))
        if changes.get("http", stored.http) is None:
            raise BadInput("--http-host needs --http PORT, for the reverse proxy to forward to")
    return replace(stored, **changes)


def _budget_bytes(text: str) -> int:
    """Units are read as GNU's tools read them: 1M and 1MiB are 2^20 bytes, and 1MB is 10^6."""
    match = _SIZE.fullmatch(text.strip().lower())
    if not match:
        raise BadInput("--atlas-budget is a size, such as 32MiB or 200MB")
    number, prefix, binary, byte = match.groups()
    base = 1000 if byte and not binary else 1024
    size: int = round(float(number) * base ** " kmg".index(prefix or " "))
    if size < MIN_ATLAS_BUDGET_BYTES:
        raise BadInput(f"--atlas-budget must be at least {MIN_ATLAS_BUDGET_BYTES >> 10}KiB")
    return size
