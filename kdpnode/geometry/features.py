"""A place as a provider describes it, in GeoJSON's terms (RFC 7946)."""

from typing import Any, TypeAlias

from msgspec import Struct, to_builtins

Geometry: TypeAlias = dict[str, Any]

# Property names and the values they must all have, sorted by name.
Filter: TypeAlias = tuple[tuple[str, str], ...]

# What a layer keeps of a provider: properties that must all hold, sorted by name. None stands for
# any value. With no pair, it is all that the provider's kind keeps by default.
Selection: TypeAlias = tuple[tuple[str, str | None], ...]


class Feature(Struct, tag_field="type", tag="Feature", omit_defaults=True, kw_only=True):
    id: str | int | float | None = None
    geometry: Geometry
    properties: dict[str, Any]

    @property
    def distance_m(self) -> float:
        """Only a place in an answer has one."""
        distance_m: float = self.properties["distance_m"]
        return distance_m

    @property
    def __geo_interface__(self) -> Any:
        return to_builtins(self)
