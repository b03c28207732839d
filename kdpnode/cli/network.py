"""`kdp network` runs a network from its offline folder."""

import time
from pathlib import Path
from typing import Any

import click
from msgspec.structs import replace

from kdpnode.cli.durations import parse_duration_s
from kdpnode.cli.output import json_option, plain, print_table
from kdpnode.cli.paths import FILE, FOLDER
from kdpnode.cli.selection import parse_selection
from kdpnode.cli.settings import settings_options
from kdpnode.cli.steps import as_arguments, charter_lines, quote, report
from kdpnode.errors import BadInput
from kdpnode.geometry.text import parse_distance_m
from kdpnode.identity.authority import DAY_S, DEFAULT_VALID_S
from kdpnode.identity.certificates import expiry_state
from kdpnode.identity.invites import Request, day
from kdpnode.identity.layers import MAX_WITHIN_M, default_layer
from kdpnode.identity.network import KEY_FILE, Device, Network, create_network, open_network
from kdpnode.identity.settings import NetworkSettings
from kdpnode.storage.private import load_given

_folder_option = click.option(
    "--dir",
    "folder",
    required=True,
    type=FOLDER,
    help="The network's folder, which holds its key.",
)
_out_option = click.option("--out", required=True, type=FILE, help="The new file to write.")
_peer_option = click.option(
    "--peer",
    "peers",
    multiple=True,
    metavar="HOST:PORT",
    help="A device that this one can reach; repeat it for several. Unless told, as before.",
)
_days_option = click.option(
    "--days",
    type=click.IntRange(1, 3650),
    default=DEFAULT_VALID_S // DAY_S,
    show_default=True,
    help="How long the certificate lasts.",
)


@click.group()
def network() -> None:
    """Make a network and manage its devices. None of this needs a connection."""


@network.command()
@_folder_option
@json_option
@settings_options
def create(folder: Path, settings: NetworkSettings, as_json: bool) -> None:
    """Make a network's key and its first charter."""
    made = create_network(folder, settings, now=time.time())
    lines = [
        f"Made the network {made.charter.network.hex()} in {folder}.",
        *charter_lines(made.charter),
        f"Whoever has {KEY_FILE} controls the network. Back the folder up, and keep it offline.",
    ]
    if made.charter.providers:
        step = f"kdp network invite --dir {quote(folder)} NAME --out NAME.invite"
    else:
        step = f"kdp network set --dir {quote(folder)} --provider NAME=KIND:URL"
    report(made.charter, lines, step, as_json, charter_file=str(made.charter_file))


@network.command("set")
@_folder_option
@json_option
@settings_options
def amend(folder: Path, settings: NetworkSettings, as_json: bool) -> None:
    """Change k or the providers, in a new version of the charter."""
    if settings == NetworkSettings():
        raise BadInput("say what to change, with -k, --provider or --attribution")
    with open_network(folder) as opened:
        _amend(opened, settings, as_json)


@network.command()
@_folder_option
@click.argument("pairs", metavar="[KEY[=VALUE]]...", nargs=-1)
@click.option("--provider", metavar="NAME", help="Whose places.  [default: the charter's first]")
@click.option("--within", metavar="DISTANCE", help="How far round a device, such as 20km.")
@click.option("--fresh", metavar="DURATION", help="How often to fetch it, such as 30min or 7d.")
@click.option("--nearest", type=click.IntRange(1), metavar="N", help="The same as --within 50km.")
@click.option("--remove", is_flag=True, help="Take the layer out of the charter.")
@json_option
def stand(
    folder: Path,
    pairs: tuple[str, ...],
    provider: str | None,
    within: str | None,
    fresh: str | None,
    nearest: int | None,
    remove: bool,
    as_json: bool,
) -> None:
    """Add, change or remove a layer, in a new version of the charter.

    Every device keeps the places that match all the pairs; a KEY alone matches any value. With no
    pair, this is the provider's default layer. What is not given stays as it is, and in a new
    layer is as in the provider's default one.
    """
    with open_network(folder) as opened:
        if opened.charter.mechanism != "cohort":
            raise BadInput("only the cohort mechanism has layers")
        spec = opened.charter.provider(provider)
        layer = replace(default_layer(spec), selection=parse_selection(pairs))
        held = {each.key: each for each in opened.charter.layers()}
        if remove:
            if layer.key not in held:
                raise BadInput("the charter has no such layer. See its layers: kdp network list")
            _amend(opened, NetworkSettings(removed_layers=(layer,)), as_json)
            return
        layer = held.get(layer.key, layer)
        if within is not None or nearest:
            within_m = MAX_WITHIN_M if within is None else parse_distance_m(within)
            layer = replace(layer, within_m=within_m)
        if fresh is not None:
            layer = replace(layer, fresh_s=parse_duration_s(fresh))
        _amend(opened, NetworkSettings(layers=(layer,)), as_json)


@network.command()
@_folder_option
@click.argument("name")
@_peer_option
@click.option("--request", type=FILE, help="Answer the file that `kdp join --request` wrote.")
@_days_option
@_out_option
@json_option
def invite(
    folder: Path,
    name: str,
    peers: tuple[str, ...],
    request: Path | None,
    days: int,
    out: Path,
    as_json: bool,
) -> None:
    """Admit a device. NAME is for your list only: no peer sees it."""
    asked = load_given(request, Request) if request else None
    with open_network(folder) as opened:
        made = opened.invite(
            name, now=time.time(), peers=peers, request=asked, valid_s=days * DAY_S
        )
        opened.hand_out(made, out)
    device = opened.get(name)
    lines = [f"Invited {name} as {device.id.hex()}, until {day(device.expires)}."]
    if made.keys:
        lines.append(f"{out} holds the device's keys: send it privately, to that device only.")
    if made.peers:
        lines.append(f"It will first contact {', '.join(made.peers)}.")
    elif len(opened.devices) == 1:
        lines.append("It is the first device. Give later invites its address, with --peer.")
    else:
        click.echo(
            "Warning: this invite names no peer, so the device stays alone until another "
            "contacts it. To name one: kdp network renew --peer HOST:PORT ...",
            err=True,
        )
    _report_invite(opened, device, lines, out, as_json)


@network.command()
@_folder_option
@click.argument("name")
@_peer_option
@_days_option
@_out_option
@json_option
def renew(
    folder: Path, name: str, peers: tuple[str, ...], days: int, out: Path, as_json: bool
) -> None:
    """Give a device a new certificate. It keeps its id and its anchor."""
    with open_network(folder) as opened:
        made = opened.renew(name, now=time.time(), peers=peers, valid_s=days * DAY_S)
        opened.hand_out(made, out)
    device = opened.get(name)
    lines = [f"Renewed {name} until {day(device.expires)}. {out} holds no private key."]
    _report_invite(opened, device, lines, out, as_json)


@network.command()
@_folder_option
@click.argument("name")
@json_option
def revoke(folder: Path, name: str, as_json: bool) -> None:
    """Cut a device off for good, in a new version of the charter."""
    with open_network(folder) as opened:
        opened.revoke(name)
    lines = [f"Charter {opened.charter.version} revokes {name}. It stays in until a node has that."]
    _report_charter(opened, lines, as_json)


@network.command("list")
@_folder_option
@json_option
def list_devices(folder: Path, as_json: bool) -> None:
    """Show the charter and the devices."""
    with open_network(folder) as opened:
        devices = [_device_facts(opened, device) for device in opened.devices]
    if not as_json:
        for line in charter_lines(opened.charter):
            click.echo(plain(line))
        columns = ["name", "id", "expires", "state"]
        print_table(columns, [[facts[column] for column in columns] for facts in devices])
    due = [facts["name"] for facts in devices if facts["state"] in ("expiring", "expired")]
    action, name = ("renew", due[0]) if due else ("invite", "NAME")
    step = f"kdp network {action} --dir {quote(folder)} {quote(name)} --out FILE"
    report(opened.charter, [], step, as_json, devices=devices)


def _device_facts(opened: Network, device: Device) -> dict[str, Any]:
    state = expiry_state(device.expires, time.time())
    return {
        "name": device.name,
        "id": device.id.hex(),
        "expires": day(device.expires),
        "state": "revoked" if opened.is_revoked(device) else state,
        "peers": device.peers,
    }


def _amend(opened: Network, settings: NetworkSettings, as_json: bool) -> None:
    before = opened.charter
    opened.amend(settings)
    after = opened.charter
    kept = {provider.name for provider in after.providers}
    lines = [
        "The charter says this already." if after == before else "Signed a new charter.",
        *charter_lines(after),
        *(f"Removed the provider {old.name}." for old in before.providers if old.name not in kept),
        *(
            f"Removed the layer {as_arguments(old)}"
            for old in before.layers()
            if old.key not in {layer.key for layer in after.layers()}
        ),
    ]
    _report_charter(opened, lines, as_json)


def _report_charter(opened: Network, lines: list[str], as_json: bool) -> None:
    lines = [*lines, "Hand the charter to any one running node, and it spreads to the rest."]
    step = f"kdp charter apply {quote(opened.charter_file)}"
    report(opened.charter, lines, step, as_json, charter_file=str(opened.charter_file))


def _report_invite(
    opened: Network, device: Device, lines: list[str], out: Path, as_json: bool
) -> None:
    lines = [*lines, f"Copy {out} to the device, and take the next step there."]
    step = f"kdp join {quote(out.name)}"
    report(opened.charter, lines, step, as_json, file=str(out), **_device_facts(opened, device))
