"""Recognise the usual feature in one typed decode. Checking it step by step takes far longer."""

from typing import Annotated, TypeAlias

import msgspec
from msgspec import Meta

_Vertex: TypeAlias = tuple[
    Annotated[float, Meta(ge=-180, le=180)], Annotated[float, Meta(ge=-90, le=90)]
]
_Path: TypeAlias = Annotated[list[_Vertex], Meta(min_length=1)]


class _Exact(msgspec.Struct, forbid_unknown_fields=True, gc=False):
    """Nothing is skipped unread."""


class _Point(_Exact, tag="Point"):
    coordinates: _Vertex


class _LineString(_Exact, tag="LineString"):
    coordinates: _Path


class _Polygon(_Exact, tag="Polygon"):
    coordinates: Annotated[list[_Path], Meta(min_length=1)]


class _Feature(_Exact, tag="Feature"):
    geometry: _Point | _LineString | _Polygon
    properties: dict[str, str | int | float | bool | None]
    id: str | int | float | None = None


_decode = msgspec.json.Decoder(_Feature).decode


def is_plain(stub: bytes) -> bool:
    """Say whether it is a sound point, line or polygon with flat properties. Others may be too."""
    try:
        _decode(stub + b"0}}")
    except (ValueError, RecursionError):
        return False
    return True
