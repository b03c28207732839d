"""A query and its answer."""

from typing import Annotated, Literal

from msgspec import Meta, Struct

from kdpnode.errors import BadInput
from kdpnode.geometry.features import Feature
from kdpnode.wire.limits import MAX_FILTER_BYTES, MAX_FILTER_PAIRS, NEAREST_SCALE, RADIUS_SCALE_M

MAX_WITHIN_M = RADIUS_SCALE_M[-1]
MAX_NEAREST = NEAREST_SCALE[-1]

PAPER_WARNING = (
    "The paper mechanism is for experiments: peers see your position, "
    "and the provider can work out who asked."
)


class Query(Struct, forbid_unknown_fields=True, omit_defaults=True, kw_only=True):
    """What to look for round the device's position. It needs `within_m`, `nearest` or both."""

    filter: dict[str, str] = {}
    within_m: Annotated[float, Meta(gt=0, le=MAX_WITHIN_M)] | None = None
    nearest: Annotated[int, Meta(ge=1, le=MAX_NEAREST)] | None = None
    provider: str | None = None
    explain: bool = False

    def __post_init__(self) -> None:
        if self.within_m is None and self.nearest is None:
            raise BadInput("a query needs within_m, nearest or both")
        if len(self.filter) > MAX_FILTER_PAIRS:
            raise BadInput(f"a filter may have at most {MAX_FILTER_PAIRS} pairs")
        if "" in self.filter:
            raise BadInput("a filter's property names may not be empty")
        try:
            size = sum(len(f"{k}{v}".encode()) for k, v in self.filter.items())
            f"{self.provider}".encode()
        except UnicodeEncodeError:
            raise BadInput("a query's text must be valid UTF-8") from None
        if size > MAX_FILTER_BYTES:
            raise BadInput(f"a filter may be at most {MAX_FILTER_BYTES} bytes long")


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
    warning: str | None = None
    probes: list[ShownProbe] | None = None
    # The boxes under the probes, as west, south, east, north: all that the provider saw.
    tiles: list[tuple[float, float, float, float]] | None = None


class Answer(Struct, tag_field="type", tag="FeatureCollection"):
    """GeoJSON, nearest first. Each feature's properties include `distance_m`."""

    features: list[Feature]
    receipt: Receipt
