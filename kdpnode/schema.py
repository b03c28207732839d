"""The JSON shapes of the local API, shared by the node, the server and the client."""

from typing import Annotated, Literal

from msgspec import UNSET, Meta, Struct, UnsetType

from kdpnode.errors import BadInput
from kdpnode.geometry.features import Feature
from kdpnode.geometry.sphere import Point
from kdpnode.wire.limits import MAX_FILTER_BYTES, MAX_FILTER_PAIRS, NEAREST_SCALE, RADIUS_SCALE_M

MAX_WITHIN_M = RADIUS_SCALE_M[-1]
MAX_NEAREST = NEAREST_SCALE[-1]

PAPER_WARNING = (
    "The paper mechanism is for experiments: peers see your position, "
    "and the provider can work out who asked."
)


class Position(Struct, forbid_unknown_fields=True, omit_defaults=True):
    """Where the device is. Without `ttl_s` it holds until replaced, restarts included."""

    lat: Annotated[float, Meta(ge=-90, le=90)]
    lon: Annotated[float, Meta(ge=-180, le=180)]
    ttl_s: Annotated[float, Meta(gt=0, le=1e9)] | None = None

    def __repr__(self) -> str:
        return "Position(…)"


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


class RingStatus(Struct, kw_only=True):
    """This node's cluster on one ring. `head` is null while the node has no cluster."""

    key: str
    head: str | None
    heir: str | None
    term: int
    members: list[str]
    range: tuple[str, str] | None
    predecessor: str | None
    successors: list[str]
    fingers: list[str]
    cell: str | UnsetType | None = UNSET
    slot: int | UnsetType | None = UNSET
    relay: str | UnsetType | None = UNSET


class Rings(Struct, omit_defaults=True):
    place: RingStatus
    cohort: RingStatus | None = None


class PositionStatus(Struct):
    source: str
    age_s: float
    stale: bool


class ProviderStatus(Struct):
    name: str
    kind: str
    url: str
    # Why the last query to this provider from this node failed, if it did.
    error: str | None


class NetworkStatus(Struct, kw_only=True):
    address: str | None
    forwarder: str | None  # The peer through which this node is reached, if it is behind NAT.
    links: int
    isolated: bool  # It knows of other peers and reaches none.
    last_error: str | None  # Why the last attempt to reach a peer failed.


class Status(Struct, kw_only=True):
    """`ready` means that a query would be answered, and `reason` says why not."""

    id: str
    ready: bool
    reason: str | None
    mechanism: str
    k: int
    alpha: int
    privacy_radius_m: float
    margin_m: float
    role: Literal["head", "relay"]  # What its certificate makes it eligible for in a cohort.
    hidden_among: int | None
    # The fewest peers with a position that this node's cohort had in the last day.
    fewest_today: int | None
    anchor: Point | None
    position: PositionStatus | None
    rings: Rings
    network: NetworkStatus
    providers: list[ProviderStatus]
    certificate_expires: str  # RFC 3339.
    charter_version: int
    version: str
    warnings: list[str]
    counters: dict[str, int]  # Totals since the start; names end in `_total` unless gauges.


class CharterHeld(Struct):
    """The version of the charter that the node now holds."""

    charter_version: int


class Problem(Struct):
    """`type` names the cause, and `detail` explains it to a person."""

    type: str
    title: str
    status: int
    detail: str
