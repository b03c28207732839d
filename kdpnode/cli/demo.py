"""`kdp demo` starts a swarm in a made-up city, asks one query and stops it again."""

import re
from textwrap import fill

import click
from msgspec.structs import replace

from kdpnode.cli.answers import print_answer
from kdpnode.cli.output import format_distance, json_option, print_json, print_table
from kdpnode.cli.swarm import showing_progress
from kdpnode.geometry.sphere import Point, distance_m
from kdpnode.identity.charter import Mechanism
from kdpnode.server.request_log import LoggedRequest
from kdpnode.swarm.demo import Demo, run_demo
from kdpnode.swarm.prepare import DEFAULT_NODES

SHOWN_ROWS = 5
TEXT_WIDTH = 80


@click.command()
@click.option("--nodes", default=DEFAULT_NODES, show_default=True, help="How many to start.")
@click.option(
    "--mechanism",
    type=click.Choice(["cohort", "paper"], case_sensitive=False),
    default="cohort",
    show_default=True,
    help="paper forms a group at every query, as the paper does.",
)
@json_option
def demo(nodes: int, mechanism: Mechanism, as_json: bool) -> None:
    """Try a private query in a made-up city. It leaves no process and no file behind."""
    with showing_progress() as progress:
        progress(f"Starting {nodes} nodes and a provider in a made-up city")
        shown = run_demo(nodes, mechanism, progress)
    if as_json:
        print_json(shown)
        return
    _print_seat(shown)
    _print_group(shown)
    click.secho("\n3. It asks for pharmacies within 1 km", bold=True)
    print_answer(replace(shown.answer, receipt=replace(shown.answer.receipt, probes=None)))
    _print_provider_side(shown)
    click.echo("\nThe nodes have been stopped. For a swarm that stays up: kdp swarm up --dir DIR")


def _print_seat(shown: Demo) -> None:
    click.secho(f"1. {shown.asker}, one of {shown.nodes} nodes, takes its seat (UTPP)", bold=True)
    where, cluster = _coordinates(shown.position), shown.place_cluster
    cell = re.sub("0+/", "/", shown.cell or "")
    if shown.cohort and shown.anchor:
        off = format_distance(distance_m(shown.position, shown.anchor))
        _say(f"It is at {where}, which it tells nobody. Its two heads see an anchor {off} away.")
    else:
        _say(f"It is at {where}, which under `paper` its peers can see.")
    _say(
        f"On the place ring it has slot {shown.slot} of the cell {cell}, "
        f"in a cluster of {cluster.members} under {cluster.head}."
    )


def _print_group(shown: Demo) -> None:
    click.secho(f"\n2. A group of {len(shown.group)} probes is formed (NAGDP)", bold=True)
    if cohort := shown.cohort:
        stand_ins = sum(probe.kind == "peer" for probe in shown.group)
        found = f"a stand-in outside the cohort for {stand_ins} of them"
        if cohort.members == shown.nodes:
            found = "with no other cohort to lend stand-ins, each stands for itself"
        _say(
            f"Its cohort has {cohort.members} members, chosen by id and not by place. Their head, "
            f"{cohort.head}, takes a noise point for each, and {found}. The network fetches the "
            "tiles under these probes, and each member keeps those round its anchor as its atlas."
        )
    else:
        _say("At each query, the asker's head finds other peers near noise points round the asker.")
    rows: list[list[object]] = [
        [f"{probe.lat:.3f}, {probe.lon:.3f}", format_distance(probe.radius_m), probe.kind]
        for probe in shown.group
    ]
    _print_first(["CENTRE", "RADIUS", "KIND"], rows)


def _print_provider_side(shown: Demo) -> None:
    requests = shown.provider_saw
    click.secho(f"\n4. What the provider saw: {len(requests)} requests, in its log", bold=True)
    _print_first(["WEST, SOUTH, EAST, NORTH", "FILTER", "PLACES"], [*map(_row, requests)])
    caused = f"{shown.requests_for_query or 'None'} of them came"
    if shown.cohort:
        _say(
            f"{caused} during the query, which the asker answered from its atlas. They are the "
            "squares under all the cohorts' probes, whoever asks and whatever for."
        )
    else:
        _say(f"{caused} from the asker's head during the query: the squares under the probes.")


def _print_first(header: list[str], rows: list[list[object]]) -> None:
    print_table(header, rows[:SHOWN_ROWS])
    if len(rows) > SHOWN_ROWS:
        click.echo(f"and {len(rows) - SHOWN_ROWS} more; --json lists them.")


def _row(request: LoggedRequest) -> list[object]:
    box = ", ".join(f"{degrees:.3f}" for degrees in request.bbox or [])
    pairs = " ".join(f"{name}={value}" for name, value in request.filter.items())
    return [box, pairs or "none", request.count]


def _say(text: str) -> None:
    click.echo(fill(text, TEXT_WIDTH))


def _coordinates(point: Point) -> str:
    return f"{point.lat:.5f}, {point.lon:.5f}"
