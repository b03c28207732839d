"""Report a step in setting a network up: what was done, the charter, and what to do next."""

import shlex
from pathlib import Path
from typing import Any

import click

from kdpnode.cli.durations import format_duration
from kdpnode.cli.output import plain, print_json
from kdpnode.cli.paths import FOLDER
from kdpnode.cli.selection import selection_words
from kdpnode.cli.settings import warn_of_paper
from kdpnode.identity.charter import Charter
from kdpnode.identity.layers import Layer
from kdpnode.identity.network import Network
from kdpnode.schema import PAPER_WARNING
from kdpnode.storage.home import Home

folder_option = click.option(
    "--dir",
    "folder",
    type=FOLDER,
    callback=lambda context, _option, path: path or default_folder(context.obj),
    help="The network's folder, which holds its key.  [default: `network` in the home]",
)


def default_folder(home: Home) -> Path:
    return home.path / "network"


def report(
    charter: Charter | None, lines: list[str], step: str, as_json: bool, **facts: Any
) -> None:
    """Print an outcome and the next step, for people or for scripts."""
    if charter:
        warn_of_paper(charter.mechanism)
        facts["charter"] = {
            "network": charter.network.hex(),
            "version": charter.version,
            "mechanism": charter.mechanism,
            "warning": PAPER_WARNING if charter.mechanism == "paper" else None,
            "k": charter.k,
            "privacy_radius_m": charter.privacy_radius_m,
            "providers": charter.providers,
            "contact": charter.contact,
            "layers": [_layer_facts(layer) for layer in charter.layers()],
            "standing": [_layer_facts(layer) for layer in charter.standing],
            "revoked": sorted(peer.hex() for peer in charter.revoked),
        }
    if as_json:
        print_json({**facts, "next": step})
    else:
        for line in [*lines, f"Next: {step}"]:
            click.echo(plain(line))


def report_charter(opened: Network, lines: list[str], as_json: bool) -> None:
    lines = [*lines, "Hand the charter to any one running node, and it spreads to the rest."]
    step = f"kdp charter apply {quote(opened.charter_file)}"
    report(opened.charter, lines, step, as_json, charter_file=str(opened.charter_file))


def quote(word: Path | str) -> str:
    return shlex.quote(str(word))


def as_arguments(layer: Layer) -> str:
    """Write a layer as `kdp network stand` takes it."""
    words = [*selection_words(layer.selection), "--provider", layer.provider]
    words += ["--within", f"{layer.within_m / 1000:g}km"] if layer.within_m else []
    return shlex.join([*words, "--fresh", format_duration(layer.fresh_s)])


def charter_lines(charter: Charter) -> list[str]:
    providers = [
        f"Provider {each.name}: {each.kind}:{each.url}"
        + (f" ({each.attribution})" if each.attribution else "")
        for each in charter.providers
    ]
    return [
        f"Charter {charter.version}: mechanism {charter.mechanism}, k = {charter.k}, "
        f"privacy radius {charter.privacy_radius_m:g} m.",
        *(providers or ["It names no provider, so there is nobody to ask yet."]),
        *([f"Contact for providers: {charter.contact}"] if charter.contact else []),
        *(
            f"{'Layer' if layer.selection else 'Default layer'}: {as_arguments(layer)}"
            for layer in charter.layers()
        ),
    ]


def change_lines(before: Charter, after: Charter) -> list[str]:
    """Show `after`, and what it no longer has."""
    names, keys = {spec.name for spec in after.providers}, {layer.key for layer in after.layers()}
    return [
        *charter_lines(after),
        *(f"Removed the provider {old.name}." for old in before.providers if old.name not in names),
        *(
            f"Removed the layer {as_arguments(old)}"
            for old in before.layers()
            if old.key not in keys
        ),
    ]


def _layer_facts(layer: Layer) -> dict[str, Any]:
    return {
        "provider": layer.provider,
        "filter": dict(layer.selection),
        "within_m": layer.within_m,
        "fresh_s": layer.fresh_s,
    }
