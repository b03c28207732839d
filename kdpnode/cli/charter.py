"""`kdp charter apply`."""

from pathlib import Path

import click

from kdpnode.cli.output import json_option, print_json
from kdpnode.cli.paths import FILE
from kdpnode.client import Client
from kdpnode.errors import BadInput
from kdpnode.storage.home import Home
from kdpnode.storage.private import read_file


@click.group()
def charter() -> None:
    """Hand the network a newer charter."""


@charter.command()
@click.argument("file", type=FILE)
@json_option
@click.pass_obj
def apply(home: Home, file: Path, as_json: bool) -> None:
    """Give this node the charter in FILE. It then spreads from peer to peer."""
    signed = read_file(file)
    if signed is None:
        raise BadInput(f"{file} does not exist. `kdp network set` says where the charter is.")
    with Client(home) as client:
        version = client.apply_charter(signed)
        if len(client.charter().splitlines()) > 1:
            click.echo(
                "Warning: this charter lacks revocations that the node keeps in force. "
                "If the network's folder came from a backup, run: kdp network recover",
                err=True,
            )
    if as_json:
        print_json({"charter_version": version})
    else:
        click.echo(f"This node holds charter version {version}, and passes it on to its peers.")
