"""`kdp network` runs a network from its folder. This file has the commands that change settings."""

from pathlib import Path

import click
from msgspec.structs import replace

from kdpnode.cli.durations import parse_duration_s
from kdpnode.cli.network_create import create
from kdpnode.cli.network_devices import invite, list_devices, renew, revoke
from kdpnode.cli.output import json_option
from kdpnode.cli.paths import FILE
from kdpnode.cli.selection import parse_selection, selection_words
from kdpnode.cli.settings import parse_provider, settings_options
from kdpnode.cli.steps import change_lines, folder_option, report_charter
from kdpnode.cli.trial import TrialOptions, check_providers, trial_options
from kdpnode.client import Client
from kdpnode.errors import BadInput
from kdpnode.geometry.text import parse_distance_m
from kdpnode.identity.layers import MAX_WITHIN_M, default_layer
from kdpnode.identity.network import Network, open_network
from kdpnode.identity.recovery import recover_network
from kdpnode.identity.settings import NetworkSettings, next_charter
from kdpnode.storage.home import Home
from kdpnode.storage.private import read_file


@click.group(commands=[create, invite, renew, revoke, list_devices])
def network() -> None:
    """Make a network and manage its devices. Its key only signs files, and can stay offline."""


@network.command("set")
@folder_option
@click.option(
    "--add-provider",
    "added",
    multiple=True,
    metavar="NAME=KIND:URL",
    help="Add a provider, or change the one of that name, and keep the others.",
)
@click.option(
    "--remove-provider",
    "removed",
    multiple=True,
    metavar="NAME",
    help="Remove a provider and its layers, and keep the others.",
)
@json_option
@trial_options
@settings_options
@click.pass_obj
def amend(
    home: Home,
    folder: Path,
    added: tuple[str, ...],
    removed: tuple[str, ...],
    settings: NetworkSettings,
    trial: TrialOptions,
    as_json: bool,
) -> None:
    """Change k, the radius or the providers, in a new version of the charter."""
    specs = tuple(map(parse_provider, added))
    settings = replace(settings, added_providers=specs, removed_providers=removed)
    if settings == NetworkSettings() and not trial.wanted:
        raise BadInput("say what to change, such as with -k, --add-provider or --contact")
    with open_network(folder) as opened:
        check_providers(opened.charter, next_charter(opened.charter, settings), trial, home)
        _amend(opened, settings, as_json)


@network.command()
@folder_option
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
        held = {each.key: each for each in opened.charter.layers()}
        # A format-1 filter may hold a literal `*` or `|`, so a layer's own words come first.
        named = [s for name, s in held if name == spec.name and {*selection_words(s)} == {*pairs}]
        layer = replace(
            default_layer(spec), selection=named[0] if named else parse_selection(pairs)
        )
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
@folder_option
@click.option(
    "--from",
    "source",
    type=FILE,
    help="Read a copy of a device's charter.json, in place of asking this home's node.",
)
@json_option
@click.pass_obj
def recover(home: Home, folder: Path, source: Path | None, as_json: bool) -> None:
    """Rebuild the folder's charter from a running node, such as after restoring a backup."""
    if source:
        held = read_file(source)
        if held is None:
            raise BadInput(f"there is no file {source}")
    else:
        with Client(home) as client:
            held = client.charter()
    before, opened = recover_network(folder, held)
    after = opened.charter
    lines = [
        "The folder was up to date." if before == after else "Rebuilt the folder's charter.",
        *change_lines(before or after, after),
        f"Revoked devices: {len(after.revoked)}, "
        f"of which the folder lacked {len(after.revoked - (before.revoked if before else set()))}.",
        "A device that was invited after the backup is not in the list. It can be revoked by its "
        "id, and listed again by answering its `kdp join --request FILE`.",
    ]
    report_charter(opened, lines, as_json)


def _amend(opened: Network, settings: NetworkSettings, as_json: bool) -> None:
    before = opened.charter
    opened.amend(settings)
    after = opened.charter
    outcome = "The charter says this already." if after == before else "Signed a new charter."
    report_charter(opened, [outcome, *change_lines(before, after)], as_json)
