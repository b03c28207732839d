"""`kdp atlas`: what this device holds, and the layers that it adds for itself."""

import sys
import time
from collections.abc import Callable
from typing import Any

import click

from kdpnode.cli.atlas_checks import layer_name, left_out_summary
from kdpnode.cli.output import (
    format_age,
    format_distance,
    format_size,
    json_option,
    plain,
    print_json,
    print_lines,
    print_table,
)
from kdpnode.cli.selection import parse_selection
from kdpnode.client import Client
from kdpnode.errors import BadInput
from kdpnode.geometry.text import parse_distance_m, parse_point
from kdpnode.schema import MAX_WITHIN_M, AtlasStatus, LayerChange, LayerRequest, LayerStatus
from kdpnode.storage.home import Home

POLL_S = 0.25


@click.group(invoke_without_command=True)
@click.option(
    "--wait/--no-wait",
    default=None,
    help="Show progress until no layer is loading.  [default: on a terminal]",
)
@json_option
@click.pass_context
def atlas(ctx: click.Context, wait: bool | None, as_json: bool) -> None:
    """Show each layer that this device holds: its reach, size, age and progress."""
    if ctx.invoked_subcommand:
        return
    with Client(ctx.obj) as client:
        found = client.atlas()
        if sys.stdout.isatty() and not as_json if wait is None else wait:
            found = _follow(client, found, through_trouble=bool(wait))
    (print_json if as_json else _print_atlas)(found)


def _follow(client: Client, found: AtlasStatus, *, through_trouble: bool) -> AtlasStatus:
    shown = ""
    while loading := [layer for layer in found.layers if layer.state == "loading"]:
        if not through_trouble and all(layer.reason for layer in loading):
            break
        share = sum(layer.progress for layer in loading) / len(loading)
        line = f"Loading: {share:.0%}, {format_size(found.size_bytes)}"
        if line != shown and sys.stderr.isatty():
            click.echo(f"\r\x1b[K{line}", nl=False, err=True)
            shown = line
        time.sleep(POLL_S)
        found = client.atlas()
    if shown:
        click.echo("\r\x1b[K", nl=False, err=True)
    return found


def _print_atlas(found: AtlasStatus) -> None:
    if found.layers:
        header = ["LAYER", "ADDED BY", "ROUND", "REACH", "PLACES", "SIZE", "AGE", "STATE"]
        print_table(header, map(_row, found.layers))
    else:
        click.echo("No layer is kept: the node has no position, or the charter has no layer.")
    lines = [
        "",
        f"{format_size(found.size_bytes)} of a budget of {format_size(found.budget_bytes)}.",
    ]
    for layer in found.layers:
        if layer.reason:
            lines.append(f"{layer_name(layer)}: {layer.reason}.")
        if layer.left_out:
            lines.append(f"{left_out_summary(layer)}.")
    if found.error and all(layer.reason != found.error for layer in found.layers):
        lines.append(f"{found.error}.")
    if (keeper := found.keeper).regions:
        regions = f"{keeper.regions} region{'s' * (keeper.regions > 1)}"
        lines.append(f"As keeper of {regions}, it also holds {format_size(keeper.size_bytes)}.")
    print_lines(lines)


def _row(layer: LayerStatus) -> list[str]:
    reach = format_distance(layer.reach_m)
    if layer.state != "complete":
        reach += f" of {format_distance(layer.within_m)}"
    age = "" if layer.age_s is None else format_age(layer.age_s) + ", stale" * layer.stale
    return [
        layer_name(layer),
        "this device" if layer.origin == "device" else "the charter",
        f"{layer.near.lat},{layer.near.lon}" if layer.near else "this device",
        reach,
        f"{layer.places:,}",
        format_size(layer.size_bytes),
        age,
        f"loading, {layer.progress:.0%}"
        if layer.state == "loading"
        else layer.state.replace("-", " "),
    ]


def _layer_options(command: Callable[..., None]) -> Callable[..., None]:
    options: list[Callable[[Any], Any]] = [
        click.argument("pairs", metavar="[KEY[=VALUE]]...", nargs=-1),
        click.option("--near", metavar="LAT,LON", help="Round this place, not round the device."),
        click.option(
            "--within",
            metavar="DISTANCE",
            help="How far round it.  [default: as the provider's default layer]",
        ),
        click.option("--provider", metavar="NAME", help="Whose.  [default: the charter's first]"),
        json_option,
        click.pass_obj,
    ]
    for option in reversed(options):
        command = option(command)
    return command


def _request(
    pairs: tuple[str, ...], near: str | None, within: str | None, provider: str | None
) -> LayerRequest:
    within_m = None if within is None else parse_distance_m(within)
    if within_m and within_m > MAX_WITHIN_M:
        raise BadInput(f"--within may be at most {format_distance(MAX_WITHIN_M)}")
    return LayerRequest(
        selection=dict(parse_selection(pairs)),
        provider=provider,
        near=None if near is None else parse_point(near),
        within_m=within_m,
    )


def _print_change(change: LayerChange, as_json: bool) -> None:
    if as_json:
        print_json(change)
    else:
        click.echo(plain(change.notice))


@atlas.command()
@_layer_options
def add(home: Home, /, as_json: bool, **layer: Any) -> None:
    """Keep a further layer or area on this device. The cohort's head sees that you want it.

    \b
    kdp atlas add building --within 2km
    kdp atlas add amenity=hospital --within 50km
    kdp atlas add --near 48.21,16.37 --within 10km
    """
    with Client(home) as client:
        _print_change(client.add_layer(_request(**layer)), as_json)


@atlas.command()
@_layer_options
def remove(home: Home, /, as_json: bool, **layer: Any) -> None:
    """Stop keeping a layer or area that was added on this device."""
    with Client(home) as client:
        _print_change(client.remove_layer(_request(**layer)), as_json)
