"""`kdp position`."""

import sys

import click

from kdpnode.cli.output import format_age, json_option, print_json
from kdpnode.client import Client
from kdpnode.geometry.text import parse_point
from kdpnode.storage.home import Home


# A southern latitude looks like an option.
@click.command(context_settings={"ignore_unknown_options": True})
@click.argument("words", metavar="LAT,LON", nargs=-1, required=True)
@click.option(
    "--ttl",
    "ttl_s",
    type=click.FloatRange(0, 1e9, min_open=True),
    metavar="SECONDS",
    help="Refuse queries once the position is this old.  [default: it holds until replaced]",
)
@json_option
@click.pass_obj
def position(home: Home, words: tuple[str, ...], ttl_s: float | None, as_json: bool) -> None:
    """Tell the node where this device is. The position never leaves the device.

    \b
    kdp position 39.9, 116.4
    kdp position -33.87,151.21
    kdp position geo:48.2,16.37
    kdp position 'https://www.openstreetmap.org/?mlat=48.2&mlon=16.37'
    kdp position 8FWR695F+66
    echo 39.9,116.4 | kdp position -
    """
    if any(word.startswith("--") for word in words):
        raise click.UsageError("The only options are --ttl and --json.")
    point = parse_point(sys.stdin.readline() if words == ("-",) else " ".join(words))
    with Client(home) as client:
        client.position(point.lat, point.lon, ttl_s)
        if as_json:
            print_json(client.status())
        else:
            holds = "until you set another" if ttl_s is None else f"for {format_age(ttl_s)}"
            click.echo(f"Position set. It holds {holds}.")
