"""What the API needs of a node."""

from typing import Protocol

from kdpnode.geometry.features import Feature
from kdpnode.geometry.sphere import Box, Point
from kdpnode.schema import (
    AtlasStatus,
    Categories,
    LayerChange,
    LayerRequest,
    PointAnswer,
    Query,
    Status,
)


class ServedNode(Protocol):
    async def set_position(self, point: Point, /, *, ttl_s: float | None, source: str) -> None: ...

    def where(self) -> Point: ...

    async def changed(self) -> None:
        """Return once the position or the atlas changes."""

    async def query_json(self, query: Query, /) -> bytes: ...

    async def categories(self, key: str | None, provider: str | None, /) -> Categories: ...

    async def point(self, provider: str | None, /) -> PointAnswer: ...

    async def in_box(
        self, provider: str, box: Box | None, offset: int, limit: int, /
    ) -> tuple[list[Feature], int]:
        """Return a page of the places that touch `box`, and how many do. None is all."""

    def atlas_status(self) -> AtlasStatus: ...

    async def add_layer(self, request: LayerRequest, /) -> LayerChange: ...

    async def remove_layer(self, request: LayerRequest, /) -> LayerChange: ...

    async def status(self) -> Status: ...

    def signed_charter(self) -> bytes: ...

    def apply_charter(self, signed: bytes, /) -> int: ...
