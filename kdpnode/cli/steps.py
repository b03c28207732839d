"""Report a step in setting a network up: what was done, the charter, and what to do next."""

import shlex
from pathlib import Path
from typing import Any

import click

from kdpnode.cli.output import plain, print_json
from kdpnode.cli.settings import warn_of_paper
from kdpnode.identity.charter import Charter
from kdpnode.schema import PAPER_WARNING
from kdpnode.wire.queries import Question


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
            "standing": [
                {
                    "provider": q.provider,
                    "filter": dict(q.filter),
                    "within_m": q.radius_m,
                    "nearest": q.nearest,
                }
                for q in charter.standing
            ],
            "revoked": sorted(peer.hex() for peer in charter.revoked),
        }
    if as_json:
        print_json({**facts, "next": step})
    else:
        for line in [*lines, f"Next: {step}"]:
            click.echo(plain(line))


def quote(word: Path | str) -> str:
    return shlex.quote(str(word))


def as_arguments(question: Question) -> str:
    words = [*map("=".join, question.filter), "--within", f"{question.radius_m / 1000:g}km"]
    words += ["--nearest", str(question.nearest)] if question.nearest else []
    return shlex.join([*words, "--provider", question.provider])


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
        *(f"Standing: {as_arguments(question)}" for question in charter.standing),
    ]
