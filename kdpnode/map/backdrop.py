"""The atlas's places round the middle of the view, which stand in for a base map."""

from contextlib import suppress
from math import sqrt
from typing import Annotated

import msgspec
import trio
from msgspec import Meta, Raw, Struct

from kdpnode.client import AsyncClient
from kdpnode.errors import KdpError
from kdpnode.geometry.features import Feature
from kdpnode.schema import MAX_NEAREST, MAX_WITHIN_M, Near

MAX_PLACES = 4000
MAX_SHAPE_BYTES = 20_000  # A country's border would cost more than all the rest.
PATIENCE_S = 5.0


class View(Struct, forbid_unknown_fields=True):
    centre: Near
    radius_m: Annotated[float, Meta(gt=0, le=MAX_WITHIN_M)]
    provider: str | None = None


class Landmark(Struct):
    name: str | None
    geometry: Raw


async def landmarks(client: AsyncClient, view: View) -> list[Landmark]:
    """Return what the atlas has, nearest first. Outside the atlas that is nothing."""
    places: list[Feature] = []
    with trio.move_on_after(PATIENCE_S), suppress(KdpError):
        near, radius_m, provider = view.centre, view.radius_m, view.provider
        answer = await client.query(
            near=near, within_m=radius_m, nearest=MAX_NEAREST, provider=provider
        )
        places, within_m = answer.features, max(1.0, answer.receipt.searched_m)
        # Each answer shows how dense the places are, and so how far it is worth asking next.
        while MAX_NEAREST <= len(places) < MAX_PLACES / 2 and within_m < radius_m:
            within_m = min(radius_m, within_m * sqrt(MAX_PLACES / len(places)))
            places = (await client.query(near=near, within_m=within_m, provider=provider)).features
    return [
        Landmark(name if isinstance(name, str) else None, Raw(shape))
        for place in places[:MAX_PLACES]
        for name, shape in [(place.properties.get("name"), msgspec.json.encode(place.geometry))]
        if len(shape) <= MAX_SHAPE_BYTES
    ]
