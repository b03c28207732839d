"""`kdp demo` starts a swarm in a made-up city, asks one query and stops it again."""

import click
from msgspec.structs import replace

from kdpnode.cli.answers import print_answer
from kdpnode.cli.output import format_distance, json_option, print_json, print_table
from kdpnode.cli.swarm import showing_progress
from kdpnode.geometry.sphere import Point, distance_m
from kdpnode.server.request_log import LoggedRequest
from kdpnode.swarm.demo import Demo, run_demo
from kdpnode.swarm.prepare import DEFAULT_NODES

SHOWN_REQUESTS = 8


@click.command()
@click.option("--nodes", default=DEFAULT_NODES, show_default=True, help="How many to start.")
@json_option
def demo(nodes: int, as_json: bool) -> None:
    """Try a private query in a made-up city. It leaves no process and no file behind."""
    with showing_progress() as progress:
        progress(f"Starting {nodes} nodes and a provider in a made-up city")
        shown = run_demo(nodes, progress)
    if as_json:
        print_json(shown)
        return
    click.secho(f"One of {nodes} nodes, {shown.asker}, asked for pharmacies nearby", bold=True)
    if shown.anchor:
        off = format_distance(distance_m(shown.position, shown.anchor))
        click.echo(f"It is at {_coordinates(shown.position)}, which it told nobody.")
        click.echo(f"Its peers know only its anchor, {off} away.\n")
    print_answer(replace(shown.answer, receipt=replace(shown.answer.receipt, probes=None)))
    _print_provider_side(shown)
    click.echo("\nThe nodes have been stopped. For a swarm that stays up: kdp swarm up --dir DIR")


def _print_provider_side(shown: Demo) -> None:
    receipt, requests = shown.answer.receipt, shown.provider_saw
    probes = receipt.probes or []
    click.secho(f"\nWhat the provider saw: {len(requests)} requests, in its own log", bold=True)
    print_table(
        ["WEST, SOUTH, EAST, NORTH", "FILTER", "PLACES"], map(_row, requests[:SHOWN_REQUESTS])
    )
    if len(requests) > SHOWN_REQUESTS:
        click.echo(f"and {len(requests) - SHOWN_REQUESTS} more; --json lists them.")
    stand_ins = sum(probe.kind == "peer" for probe in probes)
    click.echo(
        f"\nThese are the map tiles under {len(probes)} probes, {stand_ins} of them centred on "
        "peers outside the asker's cohort.\nThe cohort's head sent them, and would have sent "
        f"the same whichever of its {receipt.hidden_among} members had asked."
    )


def _row(asked: LoggedRequest) -> list[object]:
    box = ", ".join(f"{degrees:.3f}" for degrees in asked.bbox or [])
    return [box, " ".join(f"{name}={value}" for name, value in asked.filter.items()), asked.count]


def _coordinates(point: Point) -> str:
    return f"{point.lat:.5f}, {point.lon:.5f}"
