"""Messages that carry a query under `paper`. Under `cohort`, no message does."""

from typing import Annotated

from msgspec import Meta

from kdpnode.geometry.sphere import Point
from kdpnode.wire.codec import Message, Record
from kdpnode.wire.limits import MAX_GROUP, RADIUS_SCALE_M
from kdpnode.wire.links import Text
from kdpnode.wire.tiles import LayerName, Manifest


class NoisePoint(Record, frozen=True):
    """A point that a device may be within `margin_m` of, and who is shown in its stead."""

    point: Point
    margin_m: Annotated[float, Meta(ge=0, le=2.1e7)]
    stand_in: Point | None


class Fetch(Message, frozen=True):
    """From the asker to its place head. The layer's selection is the query's filter."""

    layer: LayerName
    radius_m: Annotated[int, Meta(ge=0, le=RADIUS_SCALE_M[-1])]
    group: Annotated[tuple[NoisePoint, ...], Meta(min_length=1, max_length=MAX_GROUP)]


class Outcome(Message, frozen=True):
    """The tiles round the noise points, unsigned, and their parts; or an error's type and text."""

    manifests: tuple[Manifest, ...] = ()
    parts: tuple[bytes, ...] = ()
    error: tuple[Text, Text] | None = None
