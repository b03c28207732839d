"""What a node says of itself."""

from msgspec import UNSET, Struct, UnsetType

from kdpnode.geometry.sphere import Point
from kdpnode.schema.atlas import AtlasStatus


class RingStatus(Struct, kw_only=True):
    """This node's cluster on one ring. `head` is null while the node has no cluster."""

    key: str
    head: str | None
    heir: str | None
    term: int
    members: list[str]  # A plain member of a place cluster knows only the first few.
    size: int = 0  # How many there are.
    range: tuple[str, str] | None
    predecessor: str | None
    successors: list[str]
    fingers: list[str]
    cell: str | UnsetType | None = UNSET
    slot: int | UnsetType | None = UNSET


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
    # Why its tiles cannot be fetched, if they cannot.
    error: str | None


class NetworkStatus(Struct, kw_only=True):
    address: str | None
    forwarder: str | None  # The peer through which this node is reached, if it is behind NAT.
    links: int
    isolated: bool  # It knows of other peers and reaches none.
    last_error: str | None  # Why the last attempt to reach a peer failed.
    duplicate: str | None = None  # Set while another device runs with a copy of this home.
    advertise_error: str | None = None  # Set while `--advertise` does not lead to this node.


class Evidence(Struct):
    """A peer that signed something false. `kdp network revoke` takes its id."""

    peer: str
    detail: str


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
    hidden_among: int | None
    # The fewest peers with a position that this node's cohort had in the last day.
    fewest_today: int | None
    anchor: Point | None
    position: PositionStatus | None
    atlas: AtlasStatus | None  # Null under `paper`.
    rings: Rings
    network: NetworkStatus
    providers: list[ProviderStatus]
    certificate_expires: str  # RFC 3339.
    charter_version: int
    version: str
    proxied: bool = False  # This node reaches providers through `--proxy`.
    storage_error: str | None = None  # Why the home cannot be written.
    evidence: list[Evidence] = []
    warnings: list[str]
    counters: dict[str, int]  # Totals since the start; names end in `_total` unless gauges.
