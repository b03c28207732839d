"""The arguments that make a query, shared by `kdp query` and `kdp network stand`."""

from collections.abc import Callable
from functools import wraps
from typing import Any

import click

from kdpnode.errors import BadInput
from kdpnode.geometry.text import parse_distance_m
from kdpnode.schema import MAX_NEAREST, MAX_WITHIN_M, Query

DEFAULT_WITHIN_M = 1000.0

_OPTIONS = [
    click.argument("pairs", metavar="[KEY=VALUE]...", nargs=-1),
    click.option(
        "--within",
        metavar="DISTANCE",
        help="How far to look, such as 500m or 1.5km.  [default: 1km, or 50km with --nearest]",
    ),
    click.option(
        "--nearest",
        type=click.IntRange(1, MAX_NEAREST),
        metavar="N",
        help="Give only the N nearest.",
    ),
    click.option("--provider", metavar="NAME", help="Whom to ask.  [default: the charter's first]"),
]


def query_options(command: Callable[..., None]) -> Callable[..., None]:
    """Add the arguments to a command, which gets them as one, `wanted`."""

    @wraps(command)
    def gather(
        *,
        pairs: tuple[str, ...],
        within: str | None,
        nearest: int | None,
        provider: str | None,
        **others: Any,
    ) -> None:
        if within is None:
            within_m = None if nearest else DEFAULT_WITHIN_M
        elif not 0 < (within_m := parse_distance_m(within)) <= MAX_WITHIN_M:
            raise BadInput(f"--within must be more than 0 and at most {MAX_WITHIN_M // 1000}km")
        wanted = Query(filter=_filter(pairs), within_m=within_m, nearest=nearest, provider=provider)
        command(wanted=wanted, **others)

    for option in reversed(_OPTIONS):
        option(gather)
    return gather


def _filter(pairs: tuple[str, ...]) -> dict[str, str]:
    properties: dict[str, str] = {}
    for pair in pairs:
        name, equals, value = pair.partition("=")
        if not equals:
            raise BadInput(
                "write each filter as KEY=VALUE, such as category=pharmacy, "
                "and put quotes round one that has spaces"
            )
        if properties.setdefault(name, value) != value:
            raise BadInput("one KEY is given two values, and no place has both; ask twice instead")
    return properties
