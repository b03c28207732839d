"""Check the providers that `kdp network create` and `set` add, and offer to try each."""

import sys
from collections.abc import Callable
from functools import partial, wraps
from typing import Any, NamedTuple

import click

from kdpnode.cli.output import plain
from kdpnode.errors import BadInput, KdpError
from kdpnode.geometry.sphere import Point
from kdpnode.geometry.text import parse_point
from kdpnode.identity.charter import Charter, ProviderSpec
from kdpnode.providers.point_services import needs_contact
from kdpnode.storage.home import Home

_OPTIONS = [
    click.option(
        "--try/--no-try",
        "wanted",
        default=None,
        help="Send each new provider a trial request first, and stop if it fails. "
        "Unless told, a terminal is asked, and elsewhere nothing is sent.",
    ),
    click.option(
        "--try-near",
        metavar="LAT,LON",
        help="Try, and check that there is data here. The provider sees a coarse square.",
    ),
    click.option("--proxy", metavar="URL", help="Send the trial through this SOCKS or HTTP proxy."),
]


class TrialOptions(NamedTuple):
    wanted: bool | None  # None: ask, if there is a terminal.
    near: Point | None
    proxy: str | None


def trial_options(command: Callable[..., None]) -> Callable[..., None]:
    """Add the options to a command, which gets them as one argument, `trial`."""

    @wraps(command)
    def gather(
        *, wanted: bool | None, try_near: str | None, proxy: str | None, **others: Any
    ) -> None:
        near = None if try_near is None else parse_point(try_near)
        if wanted is None and near:
            wanted = True
        if wanted is None and (others["as_json"] or not _at_a_terminal()):
            wanted = False
        command(trial=TrialOptions(wanted, near, proxy), **others)

    for option in reversed(_OPTIONS):
        option(gather)
    return gather


def check_providers(
    before: Charter | None, after: Charter, options: TrialOptions, home: Home
) -> None:
    """Raise if `after` should not be signed. `--try` with no new provider tries them all."""
    for spec in after.providers:
        if spec.kind == "point" and needs_contact(spec.url) and not after.contact:
            raise BadInput(
                f"the terms of {spec.name} ask for a way to reach you. "
                "Add --contact with an email address or a URL."
            )
    known = {(spec.kind, spec.url) for spec in before.providers} if before else set()
    new = [spec for spec in after.providers if (spec.kind, spec.url) not in known]
    for spec in (new or after.providers) if options.wanted else new:
        if options.wanted or (options.wanted is None and _accepts_offer(spec, options)):
            _try(spec, after.contact, options, home)


def _at_a_terminal() -> bool:
    return all(stream and stream.isatty() for stream in (sys.stdin, sys.stdout, sys.stderr))


def _accepts_offer(spec: ProviderSpec, options: TrialOptions) -> bool:
    sender = "the proxy's" if options.proxy else "this machine's"
    return click.confirm(f"Try {spec.name} now? It will see {sender} address", err=True)


def _try(spec: ProviderSpec, contact: str | None, options: TrialOptions, home: Home) -> None:
    import trio

    from kdpnode.providers.keys import read_api_key
    from kdpnode.providers.trial import try_provider

    attempt = partial(
        try_provider,
        spec,
        near=options.near,
        api_key=partial(read_api_key, home.api_keys / spec.name),
        proxy=options.proxy,
        contact=contact,
    )
    result = trio.run(attempt)
    click.echo(plain(f"Trial: {result.message}"), err=True)
    if not result.ok and (options.wanted or not click.confirm("Keep it anyway?", err=True)):
        raise KdpError(
            f"{spec.name} failed its trial, so nothing was changed. To skip the trial: --no-try"
        )
