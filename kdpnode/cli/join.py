"""`kdp join` sets a device up."""

import time
from pathlib import Path

import click

from kdpnode.cli.output import json_option
from kdpnode.cli.paths import FILE
from kdpnode.cli.steps import charter_lines, quote, report
from kdpnode.identity import invites
from kdpnode.identity.invites import Invite, day
from kdpnode.schema.disclosure import members_learn
from kdpnode.storage.home import Home
from kdpnode.storage.private import load_given


@click.command()
@click.argument("file", type=FILE)
@click.option(
    "--request",
    is_flag=True,
    help="Make keys that never leave this device, and write a request for an invite to FILE.",
)
@json_option
@click.pass_obj
def join(home: Home, file: Path, request: bool, as_json: bool) -> None:
    """Set this device up from an invite, or renew its certificate."""
    kdp = home.kdp
    if request:
        asked = invites.make_request(home)
        invites.export(file, asked)
        lines = [
            f"Wrote a request for the id {asked.id.hex()}. It holds no private key.",
            f"Send it to the network's owner, and use the invite that comes back: {kdp} join FILE",
        ]
        step = f"kdp network invite --dir D NAME --request {quote(file.name)} --out FILE"
        report(None, lines, step, as_json, id=asked.id.hex(), file=str(file))
        return

    offer = load_given(file, Invite)
    credential, charter, renewed = invites.join(home, offer, now=time.time())
    learn = members_learn(charter.mechanism, charter.privacy_radius_m)
    lines = [
        f"{'Renewed in' if renewed else 'Joined'} the network {charter.network.hex()} "
        f"as {credential.id.hex()}, until {day(credential.not_after)}.",
        *charter_lines(charter),
        learn,
    ]
    if offer.keys:
        lines.append(f"Delete {file} and every copy of it: it holds this device's keys.")
    report(
        charter,
        lines,
        f"{kdp} status" if renewed else f"{kdp} run --position LAT,LON",
        as_json,
        id=credential.id.hex(),
        expires=day(credential.not_after),
        peers=offer.peers,
        home=str(home.path),
        renewed=renewed,
        members_learn=learn,
    )
