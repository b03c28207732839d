"""A device's atlas, as the local API shows and changes it."""

from typing import Annotated, Literal

from msgspec import Meta, Struct

from kdpnode.geometry.sphere import Point
from kdpnode.schema.queries import MAX_WITHIN_M, ShownProbe


class LayerRequest(Struct, forbid_unknown_fields=True, omit_defaults=True, kw_only=True):
    """A further layer for this device: round the device, or round `near`.

    In `selection`, null stands for any value. With no pair, it is the provider's default layer.
    """

    selection: dict[str, str | None] = {}
    provider: str | None = None
    near: Point | None = None
    within_m: Annotated[float, Meta(gt=0, le=MAX_WITHIN_M)] | None = None


class LayerChange(Struct):
    """`notice` says what was done, and what the cohort's head and the provider will see."""

    changed: bool
    notice: str


class LayerStatus(Struct, kw_only=True):
    """One layer, round the device or round one further area."""

    provider: str
    selection: dict[str, str | None]
    origin: Literal["charter", "device"]
    near: Point | None  # The area as it was given, or null for the device's surroundings.
    within_m: float  # How far queries are meant to reach.
    reach_m: float  # How far they surely do now.
    state: Literal["complete", "loading", "waiting", "cut-short"]
    reason: str | None  # Why it is not complete, or why it cannot be refreshed.
    progress: float  # The share of its area that is held, from 0 to 1.
    tiles: int
    places: int  # A shape counts in each tile that it touches.
    size_bytes: int
    age_s: float | None  # Of its oldest tile.
    fresh_s: float
    stale: bool
    left_out: int  # Malformed features in the provider's replies.
    left_out_examples: list[str]
    # What the provider was asked for to make these tiles, as west, south, east, north.
    squares: list[tuple[float, float, float, float]] = []


class KeeperStatus(Struct, kw_only=True):
    """What this node keeps for the whole network."""

    willing: bool  # Not if the device is metered, or while `error` lasts.
    error: str | None = None  # Why it cannot store what it keeps.
    regions: int
    tiles: int
    size_bytes: int


class AtlasStatus(Struct, kw_only=True):
    layers: list[LayerStatus]
    size_bytes: int
    budget_bytes: int
    error: str | None  # Why tiles cannot be stored.
    keeper: KeeperStatus
    group: list[ShownProbe] | None  # The cohort's probes. Only its head has them.
