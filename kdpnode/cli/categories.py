"""`kdp categories`."""

import click

from kdpnode.cli.output import format_distance, json_option, print_json, print_lines, print_table
from kdpnode.client import Client
from kdpnode.schema import Category
from kdpnode.schema.conditions import condition_text
from kdpnode.storage.home import Home

SHOWN = 25


@click.command()
@click.argument("key", required=False)
@click.option("--provider", metavar="NAME", help="Whose data.  [default: the charter's first]")
@click.option("--all", "whole", is_flag=True, help=f"List more than the {SHOWN} commonest.")
@json_option
@click.pass_obj
def categories(
    home: Home, key: str | None, provider: str | None, whole: bool, as_json: bool
) -> None:
    """List the kinds of place near this device and their properties, or the values of KEY.

    Each line can be given to `kdp query`.
    """
    with Client(home) as client:
        found = client.categories(key, provider=provider)
    if as_json:
        print_json(found)
        return
    most = None if whole else SHOWN
    _print_counts("VALUE" if key else "KIND", found.values, most)
    if key and not found.values:
        print_lines([f"No place here has `{key}`. These are the properties that they have.", ""])
    if not (key and found.values):
        _print_counts("PROPERTY", found.keys, most)
    reach = format_distance(found.searched_m)
    print_lines([f"Of {found.places:,} places within {reach}, from `{found.provider}`."])


def _print_counts(heading: str, counted: list[Category], most: int | None) -> None:
    rows = [[f"{each.count:>6}", condition_text(each.key, each.value)] for each in counted[:most]]
    if len(rows) < len(counted):
        rows.append(["", f"and {len(counted) - len(rows):,} more, with --all"])
    if rows:
        print_table(["PLACES", heading], rows)
        click.echo()
