"""`kdp status`."""

from collections.abc import Iterator

import click

from kdpnode.cli.atlas_checks import layer_summary, left_out_summary
from kdpnode.cli.output import (
    format_age,
    format_distance,
    format_size,
    json_option,
    plain,
    print_json,
    print_table,
)
from kdpnode.client import Client
from kdpnode.schema import NetworkStatus, RingStatus, Status
from kdpnode.schema.atlas import AtlasStatus
from kdpnode.schema.disclosure import headline, members_learn, provider_learns
from kdpnode.storage.home import Home

SHORT_ID = 12


@click.command()
@json_option
@click.pass_obj
def status(home: Home, as_json: bool) -> None:
    """Show whether you are protected, and among how many. It fails only if no node answers."""
    with Client(home) as client:
        found = client.status()
    if as_json:
        print_json(found)
        return
    first_line, colour = headline(found)
    click.secho(plain(first_line), fg=colour, bold=True)
    for warning in found.warnings:
        if warning not in first_line:
            click.secho(f"Warning: {plain(warning)}", fg="yellow")
    click.echo()
    print_table([], _rows(found))
    click.echo(f"\n{members_learn(found.mechanism, found.privacy_radius_m)}")
    if not found.ready:
        click.echo("\nFor the cause and its remedy, run: kdp doctor")


def _rows(status: Status) -> Iterator[tuple[str, str]]:
    radius = format_distance(status.privacy_radius_m)
    yield "Node", f"{status.id[:SHORT_ID]}, kdpnode {status.version}"
    yield "Network", _network(status.network)
    yield "Mechanism", f"{status.mechanism}, k = {status.k}, privacy radius {radius}"
    if position := status.position:
        age = f"{format_age(position.age_s)} old{', stale' if position.stale else ''}"
        yield "Position", f"{age} (source: {position.source})"
    else:
        yield "Position", "none"
    if anchor := status.anchor:
        # Under `paper` the anchor is the position, and people paste this output.
        shown = (
            f"{anchor.lat:.4f}, {anchor.lon:.4f} (what its two heads see in place of your position)"
        )
        yield "Anchor", "your position itself" if status.mechanism == "paper" else shown
    if status.rings.cohort:
        yield "Cohort", _cluster(status.rings.cohort, status.id)
    yield "Place cluster", _cluster(status.rings.place, status.id)
    for provider in status.providers:
        failure = f"; last failed with: {provider.error}" if provider.error else ""
        yield "Provider", f"{provider.name} ({provider.kind}, {provider.url}){failure}"
    if status.atlas:
        yield from _atlas_rows(status.atlas)
        yield "Disclosure", provider_learns(status)
    for each in status.evidence:
        yield "Evidence", f"against {each.peer}: {each.detail}"
    yield "Charter", f"version {status.charter_version}"
    yield "Certificate", f"expires {status.certificate_expires[:10]}"


def _atlas_rows(atlas: AtlasStatus) -> Iterator[tuple[str, str]]:
    failure = f"; tiles cannot be stored: {atlas.error}" if atlas.error else ""
    yield "Atlas", f"{format_size(atlas.size_bytes)} of {format_size(atlas.budget_bytes)}{failure}"
    for layer in atlas.layers:
        yield "Layer", layer_summary(layer)
        if layer.left_out:
            yield "Left out", left_out_summary(layer)
    keeper = atlas.keeper
    if not keeper.willing:
        yield "Keeper", "not while its disk fails" if keeper.error else "never (metered)"
    elif keeper.regions:
        held = f"{_count(keeper.tiles, 'tile')}, {format_size(keeper.size_bytes)}"
        yield "Keeper", f"fetches {_count(keeper.regions, 'region')} for the network: {held}"
    else:
        yield "Keeper", "of no region at present"


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def _network(network: NetworkStatus) -> str:
    where = network.address or "address unknown"
    if network.forwarder:
        where = f"behind NAT, reached through {network.forwarder[:SHORT_ID]}"
    links = _count(network.links, "link")
    return f"{where}, {'no peer reachable' if network.isolated else links}"


def _cluster(ring: RingStatus, own_id: str) -> str:
    if ring.head is None:
        return "none (not joined yet)"
    head = "this node" if ring.head == own_id else ring.head[:SHORT_ID]
    return f"{_count(ring.size, 'member')}, head {head}, term {ring.term}"
