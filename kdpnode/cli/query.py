"""`kdp query`."""

from pathlib import Path
from typing import Any

import click
import msgspec

from kdpnode.cli.answers import print_answer, remarks
from kdpnode.cli.durations import parse_duration_s
from kdpnode.cli.output import json_option, plain, print_json
from kdpnode.cli.paths import FILE
from kdpnode.client import Client
from kdpnode.client.queries import make_query
from kdpnode.errors import BadInput, KdpError
from kdpnode.schema import MAX_NEAREST, MAX_WITHIN_M, Answer
from kdpnode.storage.home import Home
from kdpnode.storage.private import read_file


@click.command()
@click.argument("terms", metavar="[WORD | CONDITION]...", nargs=-1)
@click.option(
    "--within",
    metavar="DISTANCE",
    help="How far to look, such as 500m or 1.5km.  [default: 1km, or 50km with --nearest]",
)
@click.option(
    "--nearest", type=click.IntRange(1, MAX_NEAREST), metavar="N", help="Give only the N nearest."
)
@click.option("--open-now", is_flag=True, help="Only places that are known to be open.")
@click.option(
    "--open-at", metavar="TIME", help="The same at 18:30 today, or at 2030-05-17T18:30 there."
)
@click.option("--near", metavar="LAT,LON", help="Look round this point, not the device.")
@click.option("--along", type=FILE, help="Look along the track or route in a GPX or GeoJSON file.")
@click.option("--max-age", metavar="DURATION", help="Refuse data older than this, such as 1h.")
@click.option("--provider", metavar="NAME", help="Whose data.  [default: the charter's first]")
@click.option("--show", metavar="KEY,...", multiple=True, help="Give these properties a column.")
@click.option(
    "--format",
    "form",
    type=click.Choice(["table", "csv", "gpx", "geojson"]),
    help="How to print the places.  [default: table]",
)
@click.option("--watch", is_flag=True, help="Print a new answer whenever the device moves.")
@click.option("--explain", is_flag=True, help="Also show which tiles the answer rests on.")
@json_option
@click.pass_obj
def query(
    home: Home,
    /,
    terms: tuple[str, ...],
    show: tuple[str, ...],
    form: str | None,
    watch: bool,
    as_json: bool,
    **flags: Any,
) -> None:
    """Find places near this device, nearest first.

    A word is a name or a kind of place. A condition is KEY=VALUE, KEY=A|B, KEY=*, KEY!=VALUE or
    KEY~PART. All must hold. `kdp categories` lists the keys and values that your data has.

    \b
    kdp query restaurant --within 2km
    kdp query name~cafe --nearest 3 --format csv

    With OpenStreetMap's data:

    \b
    kdp query pharmacy --open-now
    kdp query 'cuisine=pizza|kebab' 'wheelchair!=no' --show phone
    """
    if as_json and form not in (None, "geojson"):
        raise click.UsageError("--json is --format geojson; give only one format.")
    form = "geojson" if as_json else form or "table"
    if watch and form in ("csv", "gpx"):
        raise click.UsageError("--watch prints tables, or with --json a line for each answer.")
    keys = [key.strip() for given in show for key in given.split(",") if key.strip()]
    asked = make_query(None, *terms, describe=form == "table", **_options(**flags))
    with Client(home) as client:
        if not watch:
            _print(client.query(asked), form, keys)
            return
        for answer in client.watch(asked, on_problem=_report):
            if form == "geojson":
                print_json(answer, one_line=True)
            else:
                click.clear()
                print_answer(answer, keys)
                click.echo()


def _options(
    within: str | None,
    near: str | None,
    along: Path | None,
    max_age: str | None,
    open_at: str | None,
    **options: Any,
) -> dict[str, Any]:
    if within is not None or near is not None:
        from kdpnode.geometry.text import parse_distance_m, parse_point

        options["near"] = None if near is None else parse_point(near)
        options["within_m"] = None if within is None else parse_distance_m(within)
        if (options["within_m"] or 0) > MAX_WITHIN_M:
            raise BadInput(f"--within must be more than 0 and at most {MAX_WITHIN_M // 1000}km")
    if along is not None:
        options["along"] = _route(along)
    if max_age is not None:
        options["max_age_s"] = parse_duration_s(max_age)
    if open_at is not None:
        options["open_at"] = _dated(open_at)
    return options


def _route(path: Path) -> Any:
    data = read_file(path, called="the file in --along")
    if data is None:
        raise BadInput("--along names no file; it takes a GPX or GeoJSON file")
    if (text := data.decode("utf-8-sig", "replace")).lstrip().startswith("{"):
        try:
            return msgspec.json.decode(text)
        except (msgspec.DecodeError, RecursionError):
            raise BadInput(f"{path} is not valid JSON") from None
    from kdpnode.positions.gpx import read_gpx

    line = [[fix.point.lon, fix.point.lat] for fix in read_gpx(path)]
    return {"type": "LineString", "coordinates": line}


def _dated(time: str) -> str:
    """Give a time of day today's date."""
    from datetime import date

    return f"{date.today()}T{time:0>5}" if len(time) <= 5 and ":" in time else time


def _print(answer: Answer, form: str, show: list[str]) -> None:
    if form == "table":
        print_answer(answer, show)
    elif form == "geojson":
        print_json(answer)
    else:
        from kdpnode.cli.export import to_csv, to_gpx

        click.echo((to_csv if form == "csv" else to_gpx)(answer, show), nl=False)
        for remark in remarks(answer.receipt):
            click.echo(plain(remark), err=True)


def _report(problem: KdpError) -> None:
    click.echo(f"No answer for now: {plain(str(problem))}", err=True)
