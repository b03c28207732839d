"""Layers: what devices keep of a provider, how far round themselves, and how fresh."""

from msgspec import Struct

from kdpnode.errors import BadInput
from kdpnode.geometry.features import Selection
from kdpnode.identity.provider_spec import ProviderKind, ProviderSpec, check_provider_name

MAX_PAIRS = 8
MAX_SELECTION_BYTES = 512  # All keys and values together, in UTF-8.
MAX_WITHIN_M = 50_000.0
MIN_FRESH_S = 1.0
MAX_FRESH_S = 365 * 86_400.0

# `within_m` and `fresh_s`. A point service is asked only about the nearest point of its grid.
_DEFAULTS: dict[ProviderKind, tuple[float, float]] = {
    "ogc": (50_000.0, 3600.0),
    "overpass": (10_000.0, 86_400.0),
    "point": (0.0, 3600.0),
}


class Layer(Struct, frozen=True):
    provider: str
    selection: Selection
    within_m: float  # An atlas reaches this far beyond the margin round its anchor.
    fresh_s: float  # How often it is fetched. Shorter costs the provider more requests.

    def __post_init__(self) -> None:
        check_provider_name(self.provider)
        check_selection(self.selection)
        if not 0 <= self.within_m <= MAX_WITHIN_M:
            raise BadInput(f"a layer reaches at most {MAX_WITHIN_M / 1000:g} km round a device")
        if not MIN_FRESH_S <= self.fresh_s <= MAX_FRESH_S:
            raise BadInput("a layer stays fresh for at least a second and at most 365 days")

    @property
    def key(self) -> tuple[str, Selection]:
        """Layers with the same key share their tiles."""
        return self.provider, self.selection


def default_layer(spec: ProviderSpec) -> Layer:
    return Layer(spec.name, (), *_DEFAULTS[spec.kind])


def check_selection(selection: Selection) -> None:
    keys = [key for key, _ in selection]
    if len(keys) > MAX_PAIRS:
        raise BadInput(f"a layer may have at most {MAX_PAIRS} pairs")
    if "" in keys:
        raise BadInput("a layer's keys may not be empty")
    if keys != sorted(set(keys)):
        raise BadInput("a layer's keys must be sorted, and each may appear only once")
    try:
        size = sum(len(f"{key}{value or ''}".encode()) for key, value in selection)
    except UnicodeEncodeError:
        raise BadInput("a layer's keys and values must be valid UTF-8") from None
    if size > MAX_SELECTION_BYTES:
        raise BadInput(f"a layer's keys and values may be at most {MAX_SELECTION_BYTES} bytes long")
