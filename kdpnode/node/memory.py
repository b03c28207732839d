"""What a node keeps across restarts, besides its identity and charter."""

from msgspec import Struct

from kdpnode.atlas.device.areas import OwnLayer
from kdpnode.geometry.sphere import Point
from kdpnode.transport.clock import ClockMemory
from kdpnode.wire.links import Contact


class Memory(Struct, frozen=True, kw_only=True):
    format: int = 1
    place: tuple[int, int] | None = None  # On the device's secret grid.
    position: Point | None = None  # Only one that was given without a lifetime.
    source: str = "api"
    peers: tuple[Contact, ...] = ()
    layers: tuple[OwnLayer, ...] = ()  # Those that this device has added to its atlas.
    clock: ClockMemory = ClockMemory()
