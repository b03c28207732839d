"""Try a provider before a charter relies on it, and name the likely cause if it is of no use."""

import re
from collections.abc import Callable
from math import floor
from typing import NamedTuple

import trio

from kdpnode.errors import ProviderFailed
from kdpnode.geometry.grid import Square
from kdpnode.geometry.sphere import Box, Point
from kdpnode.identity.charter import ProviderSpec
from kdpnode.providers.keys import ApiKey
from kdpnode.providers.ogc import OgcProvider
from kdpnode.providers.ogc_trial import try_collection
from kdpnode.providers.overpass import OverpassProvider
from kdpnode.providers.point_grid import STEPS_PER_DEGREE
from kdpnode.providers.provider import Busy, Provider, TooLarge
from kdpnode.providers.registry import make_provider

TRIAL_S = 30
# A given position is sent only as the square of the grid that holds it.
OGC_LEVEL, OVERPASS_LEVEL = 9, 12  # 78 and 10 km.
_OPEN_SEA = Box(-30, -30, -29.999, -29.999)
_GREENWICH = Point(51.5, 0)
_SWAPPED = re.compile(r"[?&](lat\w*=\{lon\}|(lon|lng)\w*=\{lat\})", re.IGNORECASE)


class Trial(NamedTuple):
    ok: bool
    message: str


async def try_provider(
    spec: ProviderSpec,
    *,
    near: Point | None = None,
    api_key: Callable[[], ApiKey | None] | None = None,
    proxy: str | None = None,
    contact: str | None = None,
) -> Trial:
    """Make a few small requests. With `near`, also check that there is data in that region."""
    provider = make_provider(spec, api_key=api_key, proxy=proxy, contact=contact)
    try:
        with trio.move_on_after(TRIAL_S):
            if isinstance(provider, OgcProvider):
                region = Square.at(near, OGC_LEVEL).box if near else None
                finding = await try_collection(provider, region)
            elif isinstance(provider, OverpassProvider):
                finding = await _try_overpass(provider, near)
            else:
                finding = await _try_point(provider, spec, near or _GREENWICH)
            return Trial(True, f"provider {spec.name} works. {finding}".strip())
    except ProviderFailed as error:
        return Trial(False, f"{error}{_other_kind(spec)}")
    except Busy as busy:
        return Trial(False, f"{busy.message}. It is busy; try again in {busy.wait_s:.0f} s")
    except TooLarge as error:
        return Trial(False, f"provider {spec.name} ignores the limit that it is given: {error}")
    return Trial(False, f"provider {spec.name} did not answer within {TRIAL_S} s")


async def _try_overpass(provider: OverpassProvider, near: Point | None) -> str:
    try:
        fetched = await provider.fetch(
            (), Square.at(near, OVERPASS_LEVEL).box if near else _OPEN_SEA
        )
    except TooLarge:
        return ""
    assert fetched is not None
    if near and not fetched.features:
        raise provider.service.failure(
            "has no data at all in that 10 km square: it may hold another region, "
            "or the position may have its latitude and longitude swapped"
        )
    return fetched.caveat or ""


async def _try_point(provider: Provider, spec: ProviderSpec, near: Point) -> str:
    if _SWAPPED.search(spec.url):
        raise ProviderFailed(f"provider {spec.name} has {{lat}} and {{lon}} swapped in its URL")
    step = 1 / STEPS_PER_DEGREE
    south, west = (floor(degrees / step) * step - step / 2 for degrees in (near.lat, near.lon))
    await provider.fetch((), Box(west, south, west + step, south + step))
    return ""


def _other_kind(spec: ProviderSpec) -> str:
    url = spec.url.lower()
    if spec.kind != "overpass" and "/interpreter" in url:
        return ". The URL looks like an Overpass server's, whose kind is overpass"
    if spec.kind != "ogc" and "/collections/" in url and "{lat}" not in url:
        return ". The URL looks like a collection's, whose kind is ogc"
    if "service=wfs" in url or re.search(r"/(wfs|ows)\b(?!.*/collections)|/featureserver", url):
        return ". The URL looks like WFS or ArcGIS REST; use the server's OGC API Features instead"
    return ""
