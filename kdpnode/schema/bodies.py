"""The local API's other bodies."""

from typing import Annotated, Any

from msgspec import Meta, Struct

from kdpnode.schema.queries import Receipt


class Position(Struct, forbid_unknown_fields=True, omit_defaults=True):
    """Where the device is. Without `ttl_s` it holds until replaced, restarts included."""

    lat: Annotated[float, Meta(ge=-90, le=90)]
    lon: Annotated[float, Meta(ge=-180, le=180)]
    ttl_s: Annotated[float, Meta(gt=0, le=1e9)] | None = None

    def __repr__(self) -> str:
        return "Position(…)"


class PointReceipt(Receipt, omit_defaults=True, kw_only=True):
    offset_m: float  # From the position to the grid point that the reply is for.


class PointAnswer(Struct):
    """A point service's own JSON, for the grid point nearest to the device."""

    data: Any
    receipt: PointReceipt


class CharterHeld(Struct):
    """The version of the charter that the node now holds."""

    charter_version: int


class Problem(Struct):
    """`type` names the cause, and `detail` explains it to a person."""

    type: str
    title: str
    status: int
    detail: str
