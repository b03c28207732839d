"""`kdp network create`."""

import time
from pathlib import Path

import click
from msgspec.structs import replace

from kdpnode.cli.output import json_option
from kdpnode.cli.paths import FOLDER
from kdpnode.cli.settings import settings_options
from kdpnode.cli.steps import (
    charter_lines,
    default_folder,
    quote,
    report,
)
from kdpnode.cli.trial import TrialOptions, check_providers, trial_options
from kdpnode.identity import invites
from kdpnode.identity.certificates import ID_BYTES
from kdpnode.identity.charter import Charter
from kdpnode.identity.network import (
    Network,
    check_unused,
    create_network,
    holds_network,
    open_network,
)
from kdpnode.identity.network_files import KEY_FILE
from kdpnode.identity.settings import NetworkSettings, first_charter
from kdpnode.schema.disclosure import members_learn
from kdpnode.storage.home import Home

OWNERS_DEVICE = "owner"


@click.command()
@click.option(
    "--dir",
    "folder",
    type=FOLDER,
    help="Where to keep the network's key.  [default with --join: `network` in the home]",
)
@click.option("--join", is_flag=True, help="Also set this device up, as the network's first.")
@json_option
@trial_options
@settings_options
@click.pass_obj
def create(
    home: Home,
    folder: Path | None,
    join: bool,
    settings: NetworkSettings,
    trial: TrialOptions,
    as_json: bool,
) -> None:
    """Make a network's key and its first charter."""
    if folder is None and not join:
        raise click.UsageError("Give --dir, or --join to keep the network in this device's home.")
    folder = folder or default_folder(home)
    charter = first_charter(bytes(ID_BYTES), settings)
    if join and home.identity_file.exists():
        raise invites.already_joined(home)
    if not (join and _awaits_its_first_device(folder, charter, home)):
        check_unused(folder)
        check_providers(None, charter, trial, home)
        create_network(folder, settings, now=time.time())
    with open_network(folder) as made:
        peer = _join(made, home) if join else None
    _report(made, home, peer, as_json)


def _awaits_its_first_device(folder: Path, charter: Charter, home: Home) -> bool:
    """Tell whether this same command was interrupted after it had made the network."""
    if not holds_network(folder):
        return False
    made, keys = Network(folder), invites.own_keys(home)
    return made.charter == replace(charter, network=made.charter.network) and all(
        keys and device.public_key == keys.public_key for device in made.devices
    )


def _join(network: Network, home: Home) -> bytes:
    now, request = time.time(), invites.make_request(home)
    if network.find(OWNERS_DEVICE):
        invite = network.renew(OWNERS_DEVICE, now=now)
    else:
        invite = network.invite(OWNERS_DEVICE, now=now, request=request)
    network.save_devices()
    return invites.join(home, invite, now=now).credential.id


def _report(made: Network, home: Home, peer: bytes | None, as_json: bool) -> None:
    charter, folder = made.charter, made.folder
    lines = [
        f"Made the network {charter.network.hex()} in {folder}.",
        *charter_lines(charter),
        f"Whoever has {KEY_FILE} controls the network. Back the folder up, and keep it private.",
    ]
    facts = {"charter_file": str(made.charter_file)}
    step = f"kdp network invite --dir {quote(folder)} NAME --out NAME.invite"
    if peer:
        lines.append(f"This device has joined it as {peer.hex()}, with the name {OWNERS_DEVICE}.")
        lines.append("So far it is the only member, and others join only by your invite.")
        lines.append(members_learn(charter.mechanism, charter.privacy_radius_m))
        if charter.k > 1:
            lines.append(
                f"Nothing is fetched until {charter.k} devices are online. "
                "To start alone: kdp network set -k 1"
            )
        facts |= {"id": peer.hex(), "home": str(home.path)}
        step = f"{home.kdp} run --position LAT,LON"
    if not charter.providers:
        step = f"kdp network set --dir {quote(folder)} --add-provider NAME=KIND:URL"
    report(charter, lines, step, as_json, **facts)
