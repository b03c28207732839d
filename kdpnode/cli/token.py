"""`kdp token`."""

from typing import get_args

import click

from kdpnode.api.tokens import Scope, create_token, read_tokens, revoke_token
from kdpnode.cli.output import json_option, print_json, print_table
from kdpnode.daemon.settings import load_settings
from kdpnode.storage.home import Home


@click.group()
def token() -> None:
    """Manage the tokens of apps that use --http. Changes need no restart."""


@token.command()
@click.argument("name")
@click.option(
    "--scope",
    "scopes",
    type=click.Choice(get_args(Scope)),
    multiple=True,
    required=True,
    help="What it may do: ask, move the device, or read metrics. May be repeated.",
)
@click.option(
    "--origin",
    "origins",
    metavar="URL",
    multiple=True,
    help="A web page that may use it, such as http://localhost:8000. May be repeated.",
)
@json_option
@click.pass_obj
def create(
    home: Home, name: str, scopes: tuple[Scope, ...], origins: tuple[str, ...], as_json: bool
) -> None:
    """Make a token, and print it once."""
    serves_http = load_settings(home).http is not None
    secret = create_token(home, name, scopes, origins)
    if as_json:
        print_json({"name": name, "token": secret})
    else:
        click.echo(secret)
    notes = ["Keep this token: it is not shown again."]
    if "query" in scopes:
        notes.append("Whoever has it can locate this device, from the distances in answers.")
    if not serves_http:
        notes.append(f"It works once the node serves HTTP: {home.kdp} run --http 7421")
    click.echo("\n".join(notes), err=True)


@token.command("list")
@json_option
@click.pass_obj
def list_tokens(home: Home, as_json: bool) -> None:
    """List the named tokens."""
    tokens = read_tokens(home)
    if as_json:
        fields = ("name", "scopes", "origins", "created")
        print_json([{field: getattr(each, field) for field in fields} for each in tokens])
    elif tokens:
        rows = [[t.name, ",".join(t.scopes), t.created[:10], " ".join(t.origins)] for t in tokens]
        print_table(["NAME", "SCOPES", "CREATED", "ORIGINS"], rows)
    else:
        click.echo(f"No named tokens. Make one with: {home.kdp} token create NAME --scope query")


@token.command()
@click.argument("name")
@click.pass_obj
def revoke(home: Home, name: str) -> None:
    """Make a token worthless, at once."""
    revoke_token(home, name)
    click.echo(f"Revoked {name}.")
