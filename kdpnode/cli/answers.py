"""Print an answer for a person: how far and which way, what, open until when, and where."""

from collections.abc import Callable, Sequence
from datetime import datetime, timedelta
from typing import Any

import click
import msgspec

from kdpnode.cli.output import format_age, format_distance, print_lines, print_table, shortened
from kdpnode.geometry.features import Feature
from kdpnode.schema import Answer, Receipt

MAX_CELL_WIDTH = 40  # JSON and CSV have every value whole.

_COMPASS = ("N", "NE", "E", "SE", "S", "SW", "W", "NW")
_NAME_KEYS = ("name", "NAME", "Name", "names.primary", "title", "name:en", "brand", "operator")
_KIND_KEYS = (
    *("amenity", "shop", "tourism", "leisure", "healthcare", "office", "craft", "emergency"),
    *("historic", "railway", "highway", "public_transport", "aeroway"),
    *("category", "categories.primary", "kind", "fclass", "class", "type"),
)
_ADDED_KEYS = {"distance_m", "bearing_deg", "along_m", "open", "open_until", "opens_at"}


def print_answer(answer: Answer, show: Sequence[str] = ()) -> None:
    """`show` names properties that get a column of their own."""
    if answer.features:
        columns = _columns(answer.features, show)
        print_table(
            [name for name, _ in columns], zip(*(cells for _, cells in columns), strict=True)
        )
        click.echo()
    receipt, count = answer.receipt, len(answer.features)
    found = {0: "No places", 1: "1 place"}.get(count, f"{count:,} places")
    summary = (
        f"{found} within {format_distance(receipt.searched_m)}, from `{receipt.provider}` "
        f"as of {format_age(receipt.data_age_s)} ago."
    )
    if receipt.hidden_among is not None:
        crowd = f"Hidden among {receipt.hidden_among} peers." if receipt.hidden_among > 1 else ""
        summary += f"\nThe query never left this device. {crowd}"
    print_lines([*summary.split("\n"), *receipt.hints, *remarks(receipt)])
    if receipt.probes is not None:
        _print_explanation(receipt)


def remarks(receipt: Receipt) -> list[str]:
    """Return what a reader must know of an answer, in whatever form it is printed."""
    lines = []
    if receipt.stale:
        lines.append("Stale: this data is overdue for a refresh. `kdp atlas` says why.")
    if count := receipt.hours_unknown:
        matches = "1 match is" if count == 1 else f"{count:,} matches are"
        lines.append(f"{matches} left out: the opening hours are unknown.")
    lines += [f"Note: {caveat}" for caveat in receipt.caveats]
    if receipt.warning:
        lines.append(f"Warning: {receipt.warning}")
    if receipt.attribution:
        lines.append(f"Data: {receipt.attribution}")
    return lines


def value_of(place: Feature, key: str) -> Any:
    """Return a property, which may be nested as in `categories.primary`, or the place's `id`."""
    value: Any = place.properties
    if key in value:
        return value[key]
    if key == "id":
        return place.id
    for name in key.split("."):
        value = value.get(name) if isinstance(value, dict) else None
    return value


def as_text(value: Any) -> str:
    if value is None or isinstance(value, str):
        return value or ""
    return msgspec.json.encode(value).decode()


def name_of(place: Feature) -> str:
    return _first(place, *_NAME_KEYS)


def kind_of(place: Feature) -> str:
    for key in _KIND_KEYS:
        if kind := _first(place, key):
            return (key if kind == "yes" else kind).replace("_", " ")
    return ""


def address_of(place: Feature) -> str:
    street = _first(place, "addr:street", "addr:place")
    if not street:
        return _first(place, "addr:full", "address")
    return f"{street} {_first(place, 'addr:housenumber')}".strip()


def _columns(places: list[Feature], show: Sequence[str]) -> list[tuple[str, list[str]]]:
    def cells(read: Callable[[Feature], str]) -> list[str]:
        return [shortened(read(place), MAX_CELL_WIDTH) for place in places]

    usual = {
        "DISTANCE": cells(_distance),
        "ALONG": cells(_along),
        "NAME": cells(name_of),
        "KIND": cells(kind_of),
        "OPEN": cells(_hours),
        "ADDRESS": cells(address_of),
    }
    if not (show or any(usual["KIND"])):  # Data of an unknown shape still has to say something.
        usual |= {"ID": cells(lambda place: as_text(place.id)), "DETAILS": cells(_details)}
    asked = [(key.upper(), [as_text(value_of(place, key)) for place in places]) for key in show]
    return [(name, column) for name, column in usual.items() if any(column)] + asked


def _first(place: Feature, *keys: str) -> str:
    return next(filter(None, (as_text(value_of(place, key)) for key in keys)), "")


def _distance(place: Feature) -> str:
    bearing = place.properties.get("bearing_deg")
    direction = _COMPASS[round(bearing / 45) % 8] if isinstance(bearing, int | float) else ""
    return f"{format_distance(place.distance_m):>7} {direction}"


def _along(place: Feature) -> str:
    along_m = place.properties.get("along_m")
    return f"{format_distance(along_m):>7}" if isinstance(along_m, int | float) else ""


def _hours(place: Feature) -> str:
    is_open = place.properties.get("open")
    if not isinstance(is_open, bool):
        return ""
    state = "open" if is_open else "closed"
    try:
        change = datetime.fromisoformat(place.properties["open_until" if is_open else "opens_at"])
    except (KeyError, TypeError, ValueError):
        return state
    soon = timedelta(0) <= change - datetime.now(change.tzinfo) < timedelta(hours=18)
    when = f"{change:%H:%M}" if soon else f"{change:%a %H:%M}"
    return f"until {when}" if is_open else f"closed until {when}"


def _details(place: Feature) -> str:
    return ", ".join(
        f"{key}={text}"
        for key, value in place.properties.items()
        if key not in _ADDED_KEYS and key != "name" and (text := as_text(value))
    )


def _print_explanation(receipt: Receipt) -> None:
    probes, tiles = receipt.probes or [], receipt.tiles or []
    if receipt.mechanism == "cohort":
        click.echo(f"\nTiles used: {len(tiles)}. The atlas covers this disc:")
    else:
        click.echo(f"\nThe provider saw the {len(tiles)} tiles under these {len(probes)} probes:")
    print_table(
        ["LAT", "LON", "RADIUS", "KIND"],
        [[f"{p.lat:.5f}", f"{p.lon:.5f}", format_distance(p.radius_m), p.kind] for p in probes],
    )
