"""The SETTINGS options, shared by `kdp network create`, `kdp network set` and `kdp swarm up`."""

import re
from collections.abc import Callable
from functools import wraps
from typing import Any, cast

import click

from kdpnode.errors import BadInput
from kdpnode.geometry.text import parse_distance_m
from kdpnode.identity.charter import Mechanism, ProviderKind, ProviderSpec
from kdpnode.identity.settings import NetworkSettings
from kdpnode.providers.point_services import SHORT_NAMES
from kdpnode.schema import PAPER_WARNING

_OPTIONS = [
    click.option(
        "--provider",
        "providers",
        multiple=True,
        metavar="NAME=KIND:URL",
        help="A location service. KIND is ogc, overpass or point; open-meteo and met-norway each "
        "stand for a whole KIND:URL. Repeat it for several. The first is the default, and "
        "together they replace any earlier list.",
    ),
    click.option(
        "--attribution",
        "attributions",
        multiple=True,
        metavar="NAME=TEXT",
        help="The credit to show with that provider's answers.",
    ),
    click.option(
        "--contact",
        metavar="EMAIL|URL",
        help="How providers can reach you; it goes in the User-Agent. Empty removes it.",
    ),
    click.option(
        "--mechanism",
        type=click.Choice(["cohort", "paper"], case_sensitive=False),
        help="cohort unless told. paper is for experiments, and does not protect you.",
    ),
    click.option("-k", type=int, help="The fewest peers to hide among; 20 unless told."),
    click.option(
        "--privacy-radius",
        metavar="DISTANCE",
        help="The scale of the noise on what a head sees of a position; "
        "1km unless told, or 100m under paper. It may rise later, and never fall.",
    ),
]


def settings_options(command: Callable[..., None]) -> Callable[..., None]:
    """Add the options to a command, which gets them as one argument, `settings`."""

    @wraps(command)
    def gather(
        *,
        providers: tuple[str, ...],
        attributions: tuple[str, ...],
        contact: str | None,
        mechanism: Mechanism | None,
        k: int | None,
        privacy_radius: str | None,
        **others: Any,
    ) -> None:
        settings = NetworkSettings(
            mechanism=mechanism,
            k=k,
            contact=contact and contact.strip(),
            privacy_radius_m=None if privacy_radius is None else parse_distance_m(privacy_radius),
            providers=tuple(map(parse_provider, providers)),
            attributions=dict(map(_parse_attribution, attributions)),
        )
        command(settings=settings, **others)

    for option in reversed(_OPTIONS):
        option(gather)
    return gather


def warn_of_paper(mechanism: str) -> None:
    if mechanism == "paper":
        click.echo(f"Warning: {PAPER_WARNING}", err=True)


def parse_provider(text: str) -> ProviderSpec:
    name, equals, service = text.strip().partition("=")
    if url := SHORT_NAMES.get((service if equals else name).lower()):
        return ProviderSpec(name, "point", url)
    match = re.fullmatch(r"(ogc|overpass|point):(.*)", service, re.IGNORECASE)
    if match is None:
        # The text stays out of the message: a URL may hold a key.
        raise BadInput(
            "write a provider as NAME=ogc:URL, NAME=overpass:URL or NAME=point:URL, "
            f"or give one of: {', '.join(SHORT_NAMES)}"
        )
    return ProviderSpec(name, cast(ProviderKind, match[1].lower()), match[2])


def _parse_attribution(text: str) -> tuple[str, str]:
    name, equals, credit = text.partition("=")
    if not equals:
        raise BadInput("write --attribution as NAME=TEXT, where NAME is a provider's")
    return name.strip(), credit.strip()
