"""A query and its answer."""

import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime
from itertools import starmap
from typing import Annotated, Any, Literal, overload

from msgspec import Meta, Struct, to_builtins

from kdpnode.errors import BadInput
from kdpnode.geometry.features import Feature
from kdpnode.schema.conditions import Condition, equals, parse_condition
from kdpnode.wire.limits import MAX_FILTER_BYTES, MAX_FILTER_PAIRS, NEAREST_SCALE, RADIUS_SCALE_M

MAX_WITHIN_M = RADIUS_SCALE_M[-1]
MAX_NEAREST = NEAREST_SCALE[-1]
DEFAULT_WITHIN_M = 1000  # Of the CLI and the client.
MAX_CONDITIONS = 16
MAX_WHERE_BYTES = 1024
MAX_TEXT_LENGTH = 100
MAX_ROUTE_POINTS = 20_000
MAX_ROUTE_M = 500_000

PAPER_WARNING = (
    "The paper mechanism is for experiments: peers see your position, "
    "and the provider can work out who asked."
)


class Near(Struct, forbid_unknown_fields=True, frozen=True):
    """A point to search round, in place of the device's position."""

    lat: Annotated[float, Meta(ge=-90, le=90)]
    lon: Annotated[float, Meta(ge=-180, le=180)]

    def __repr__(self) -> str:
        return "Near(…)"


class Query(Struct, forbid_unknown_fields=True, omit_defaults=True, kw_only=True):
    """What to look for. It needs `within_m`, `nearest` or both. All conditions must hold.

    `filter` holds plain values, `where` conditions such as `cuisine=pizza|kebab`, and `text` a
    name or a kind of place. `open_at` is `now` or an ISO 8601 time, which without an offset is
    each place's local time. `near`, or a GeoJSON line in `along`, replaces the position.
    `describe` adds directions, opening times and, to an empty answer, hints.
    """

    filter: dict[str, str] = {}
    where: list[str] = []
    text: str | None = None
    open_at: str | None = None
    near: Near | None = None
    along: dict[str, Any] | None = None
    within_m: Annotated[float, Meta(gt=0, le=MAX_WITHIN_M)] | None = None
    nearest: Annotated[int, Meta(ge=1, le=MAX_NEAREST)] | None = None
    max_age_s: Annotated[float, Meta(gt=0)] | None = None
    provider: str | None = None
    describe: bool = False
    explain: bool = False

    def __post_init__(self) -> None:
        if self.within_m is None and self.nearest is None:
            raise BadInput("a query needs within_m, nearest or both")
        if self.near is not None and self.along is not None:
            raise BadInput("a query may have near or along, not both")
        if len(self.filter) > MAX_FILTER_PAIRS:
            raise BadInput(f"a filter may have at most {MAX_FILTER_PAIRS} pairs")
        if len(self.where) > MAX_CONDITIONS:
            raise BadInput(f"a query may have at most {MAX_CONDITIONS} conditions")
        if "" in self.filter:
            raise BadInput("a filter's property names may not be empty")
        try:
            filter_bytes = len("".join([*self.filter, *self.filter.values()]).encode())
            where_bytes = len("".join(self.where).encode())
            f"{self.provider}{self.text}".encode()
        except UnicodeEncodeError:
            raise BadInput("a query's text must be valid UTF-8") from None
        if filter_bytes > MAX_FILTER_BYTES:
            raise BadInput(f"a filter may be at most {MAX_FILTER_BYTES} bytes long")
        if where_bytes > MAX_WHERE_BYTES:
            raise BadInput(f"a query's conditions may be at most {MAX_WHERE_BYTES} bytes long")
        for condition in self.where:
            parse_condition(condition)
        if self.text is not None and not (self.text.strip() and len(self.text) <= MAX_TEXT_LENGTH):
            raise BadInput(f"text must have from 1 to {MAX_TEXT_LENGTH} characters")
        self.open_time()

    def conditions(self) -> tuple[Condition, ...]:
        """Return `filter` and `where` in one form."""
        return (*starmap(equals, self.filter.items()), *map(parse_condition, self.where))

    def open_time(self) -> datetime | None:
        """Return the time in `open_at`, unless that is absent or `now`."""
        if self.open_at in (None, "now"):
            return None
        with suppress(ValueError):
            if re.match(r"2\d{3}-\d\d-\d\d[T ]\d\d:\d\d", self.open_at):
                return datetime.fromisoformat(self.open_at)
        raise BadInput("open_at must be now, or a date and time such as 2030-05-17T18:30")


class ShownProbe(Struct):
    """One disc that the provider was asked about."""

    lat: float
    lon: float
    radius_m: float
    kind: Literal["peer", "noise"]


class Receipt(Struct, omit_defaults=True, kw_only=True):
    """How an answer was got. `probes` and `tiles` come only with `explain`."""

    mechanism: str
    provider: str
    attribution: str | None
    hidden_among: int | None
    searched_m: float
    position_age_s: float
    data_age_s: float
    elapsed_ms: float
    stale: bool  # Some of the data is overdue for a refresh.
    caveats: list[str] = []  # What the provider or the layer cannot tell.
    hours_unknown: int | None = None  # With `open_at`: matches left out for want of known hours.
    hints: list[str] = []  # With `describe`, when nothing is found: what to try.
    warning: str | None = None
    probes: list[ShownProbe] | None = None
    # The boxes under the probes, as west, south, east, north: all that the provider saw.
    tiles: list[tuple[float, float, float, float]] | None = None


class Answer(Struct, tag_field="type", tag="FeatureCollection"):
    """GeoJSON, nearest first. Each feature's properties include `distance_m`."""

    features: list[Feature]
    receipt: Receipt

    def __len__(self) -> int:
        return len(self.features)

    def __iter__(self) -> Iterator[Feature]:
        return iter(self.features)

    @overload
    def __getitem__(self, index: int) -> Feature: ...
    @overload
    def __getitem__(self, index: slice) -> list[Feature]: ...
    def __getitem__(self, index: int | slice) -> Feature | list[Feature]:
        return self.features[index]

    @property
    def __geo_interface__(self) -> dict[str, Any]:
        return {"type": "FeatureCollection", "features": to_builtins(self.features)}

    def to_dict(self) -> dict[str, Any]:
        """Return it as the API's JSON would parse."""
        return {**self.__geo_interface__, "receipt": to_builtins(self.receipt)}


class Category(Struct, omit_defaults=True):
    """A property, or one value of it, and how many places have it."""

    key: str
    count: int
    value: str | None = None


class Categories(Struct, kw_only=True):
    """What the places within `searched_m` have, commonest first.

    `keys` lists their properties. `values` lists the values of the key that was asked for, or
    else the kinds of place, each of which is also a word to search by.
    """

    provider: str
    searched_m: float
    places: int
    keys: list[Category]
    values: list[Category]
