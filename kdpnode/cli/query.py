"""`kdp query`."""

import click

from kdpnode.cli.output import json_option, print_answer, print_json
from kdpnode.cli.wanted import query_options
from kdpnode.client import Client
from kdpnode.schema import Query
from kdpnode.storage.home import Home


@click.command()
@query_options
@click.option("--explain", is_flag=True, help="Also show what the provider was asked about.")
@json_option
@click.pass_obj
def query(home: Home, wanted: Query, explain: bool, as_json: bool) -> None:
    """Find the places near this device that have every KEY=VALUE property, nearest first.

    \b
    kdp query category=pharmacy --within 2km
    kdp query amenity=cafe wheelchair=yes --nearest 3
    """
    with Client(home) as client:
        answer = client.query(
            wanted.filter,
            within_m=wanted.within_m,
            nearest=wanted.nearest,
            provider=wanted.provider,
            explain=explain,
        )
    (print_json if as_json else print_answer)(answer)
