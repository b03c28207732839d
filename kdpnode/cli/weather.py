"""`kdp weather` and `kdp point`."""

from datetime import UTC, datetime

import click

from kdpnode.cli.forecast import read_forecast
from kdpnode.cli.output import format_age, format_distance, json_option, print_json, print_table
from kdpnode.client import Client
from kdpnode.errors import ProviderFailed
from kdpnode.schema.bodies import PointAnswer
from kdpnode.storage.home import Home

provider_option = click.option(
    "--provider", metavar="NAME", help="A point service in the charter. By default, the first."
)


@click.command()
@provider_option
@click.option(
    "--hours", type=click.IntRange(0, 240), default=12, show_default=True, help="How far ahead."
)
@json_option
@click.pass_obj
def weather(home: Home, provider: str | None, hours: int, as_json: bool) -> None:
    """Show the weather at the nearest grid point, from this device's atlas. Nothing is sent.

    The charter needs Open-Meteo or MET Norway among its providers.
    """
    with Client(home) as client:
        answer = client.point(provider)
    if as_json:
        print_json(answer)
    else:
        print_weather(answer, datetime.now(UTC), hours)


@click.command()
@provider_option
@json_option
@click.pass_obj
def point(home: Home, provider: str | None, as_json: bool) -> None:
    """Print a point service's reply for the nearest grid point, and its receipt, as JSON."""
    with Client(home) as client:
        print_json(client.point(provider))


def print_weather(answer: PointAnswer, now: datetime, hours: int) -> None:
    """The reply may be hours old, so "now" is the forecast for this hour."""
    receipt, steps = answer.receipt, read_forecast(answer.data)
    if not steps:
        raise ProviderFailed(
            f"provider {receipt.provider} does not send an hourly forecast as Open-Meteo or "
            "MET Norway does; name another with --provider, or see its reply with `kdp point`"
        )
    ahead = [step for step in steps if step.start > now]
    if not ahead:
        raise ProviderFailed(
            f"the forecast from {receipt.provider} is {format_age(receipt.data_age_s)} old and has "
            "run out; `kdp atlas` says why it was not refreshed"
        )
    if past := steps[: len(steps) - len(ahead)]:
        parts = past[-1].temperature, past[-1].sky, past[-1].wind and f"wind {past[-1].wind}"
        print_table([], [[f"Now: {', '.join(filter(None, parts)) or 'unknown'}"], [""]])
    if shown := [step for step in ahead if (step.start - now).total_seconds() <= hours * 3600]:
        print_table(
            ["TIME", "TEMPERATURE", "SKY", "PRECIPITATION", "WIND"],
            [[f"{step.start.astimezone():%a %H:%M}", *step[1:]] for step in shown],
        )
        click.echo()
    lines = [
        f"For a grid point {format_distance(receipt.offset_m)} away, from `{receipt.provider}` "
        f"as of {format_age(receipt.data_age_s)} ago.",
        receipt.stale and "Warning: the forecast is overdue for a refresh.",
        receipt.warning and f"Warning: {receipt.warning}",
        receipt.attribution,
    ]
    print_table([], [[line] for line in lines if line])
