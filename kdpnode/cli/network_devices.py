"""The `kdp network` commands that admit, renew, revoke and list devices."""

import time
from pathlib import Path
from typing import Any

import click

from kdpnode.cli.output import json_option, plain, print_table
from kdpnode.cli.paths import FILE
from kdpnode.cli.steps import (
    charter_lines,
    folder_option,
    quote,
    report,
    report_charter,
)
from kdpnode.identity.authority import DAY_S, DEFAULT_VALID_S
from kdpnode.identity.certificates import expiry_state
from kdpnode.identity.invites import Request, day
from kdpnode.identity.network import (
    Network,
    open_network,
)
from kdpnode.identity.network_files import Device
from kdpnode.storage.private import load_given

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


@click.command()
@folder_option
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


@click.command()
@folder_option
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


@click.command()
@folder_option
@click.argument("name", metavar="NAME|ID")
@json_option
def revoke(folder: Path, name: str, as_json: bool) -> None:
    """Cut a device off for good, by its name or its id, in a new version of the charter."""
    with open_network(folder) as opened:
        peer = opened.revoke(name)
    called = next((d.name for d in opened.devices if d.id == peer), "not in this folder's list")
    lines = [
        f"Charter {opened.charter.version} revokes {peer.hex()} ({called}). "
        "It stays in until a node has that."
    ]
    report_charter(opened, lines, as_json)


@click.command("list")
@folder_option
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


def _report_invite(
    opened: Network, device: Device, lines: list[str], out: Path, as_json: bool
) -> None:
    lines = [*lines, f"Copy {out} to the device, and take the next step there."]
    step = f"kdp join {quote(out.name)}"
    report(opened.charter, lines, step, as_json, file=str(out), **_device_facts(opened, device))
