"""What the page shows of one node, and the one change that it may make to it."""

from msgspec import Struct

from kdpnode.client import AsyncClient
from kdpnode.daemon.settings import load_settings
from kdpnode.errors import BadInput, NoPosition
from kdpnode.geometry.sphere import Point
from kdpnode.schema import Position, Status
from kdpnode.storage.home import Home


class Device(Struct, kw_only=True):
    status: Status
    position: Point | None  # None unless it is fresh.
    feed: str | None


async def describe(home: Home) -> Device:
    async with AsyncClient(home) as client:
        status = await client.status()
        try:
            position = await client.where()
        except NoPosition:
            position = None
    return Device(status=status, position=position, feed=_feed(home))


async def move(home: Home, position: Position) -> None:
    if feed := _feed(home):
        raise BadInput(f"this device's position comes from {feed}, and the map does not replace it")
    async with AsyncClient(home) as client:
        await client.position(position.lat, position.lon, position.ttl_s)


def _feed(home: Home) -> str | None:
    # From the settings, since a status names no source until the receiver's first fix.
    settings = load_settings(home)
    feeds = {"gpsd": settings.gpsd, "a GPX track": settings.gpx, "an NMEA receiver": settings.nmea}
    return next((name for name, setting in feeds.items() if setting), None)
