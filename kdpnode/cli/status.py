"""`kdp status`."""

from collections.abc import Iterator

import click

from kdpnode.cli.output import (
    format_age,
    format_distance,
    json_option,
    plain,
    print_json,
    print_table,
)
from kdpnode.client import Client
from kdpnode.schema import PAPER_WARNING, NetworkStatus, RingStatus, Status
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
    headline, colour = _headline(found)
    click.secho(plain(headline), fg=colour, bold=True)
    for warning in found.warnings:
        if warning not in headline:
            click.secho(f"Warning: {plain(warning)}", fg="yellow")
    click.echo()
    print_table([], _rows(found))
    if not found.ready:
        click.echo("\nFor the cause and its remedy, run: kdp doctor")


def _headline(status: Status) -> tuple[str, str]:
    refused = f"Queries are refused: {(status.reason or 'the node is not ready').rstrip('.')}."
    if status.mechanism == "paper":
        return f"Not protected. {PAPER_WARNING}{'' if status.ready else f' {refused}'}", "red"
    if status.ready:
        return f"Protected: your queries hide among {status.hidden_among} peers.", "green"
    return f"Not protected yet. {refused}", "yellow"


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
        shown = f"{anchor.lat:.4f}, {anchor.lon:.4f} (what peers see in place of your position)"
        yield "Anchor", "your position itself" if status.mechanism == "paper" else shown
    if status.rings.cohort:
        yield "Cohort", _cluster(status.rings.cohort, status.id)
    yield "Place cluster", _cluster(status.rings.place, status.id)
    for provider in status.providers:
        failure = f"; last failed with: {provider.error}" if provider.error else ""
        yield "Provider", f"{provider.name} ({provider.kind}, {provider.url}){failure}"
    yield "Charter", f"version {status.charter_version}"
    yield "Certificate", f"expires {status.certificate_expires[:10]}"


def _network(network: NetworkStatus) -> str:
    where = network.address or "address unknown"
    if network.forwarder:
        where = f"behind NAT, reached through {network.forwarder[:SHORT_ID]}"
    links = f"{network.links} link{'' if network.links == 1 else 's'}"
    return f"{where}, {'no peer reachable' if network.isolated else links}"


def _cluster(ring: RingStatus, own_id: str) -> str:
    if ring.head is None:
        return "none (not joined yet)"
    roles = {"head": ring.head, "relay": ring.relay}
    holders = [
        f"{role} {'this node' if peer == own_id else peer[:SHORT_ID] if peer else 'unknown'}"
        for role, peer in roles.items()
        if isinstance(peer, str | None)  # The place ring has no relay.
    ]
    count = len(ring.members)
    return ", ".join([f"{count} member{'' if count == 1 else 's'}", *holders, f"term {ring.term}"])
