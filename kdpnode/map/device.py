"""What the page shows of one node, and the one change that it may make to it."""

from msgspec import Struct

from kdpnode.client import AsyncClient
from kdpnode.daemon.settings import load_settings
from kdpnode.errors import BadInput, NoPosition
from kdpnode.geometry.sphere import Point
from kdpnode.schema import KeeperStatus, LayerStatus, Position, ProviderStatus
from kdpnode.schema.disclosure import headline
from kdpnode.storage.home import Home


class Device(Struct, kw_only=True):
    """Only what concerns this device. A head's status also holds its members' probes."""

    headline: tuple[str, str]  # As `kdp status` prints it, and its colour.
    warnings: list[str]
    mechanism: str
    k: int
    own_head: bool  # On every ring.
    position: Point | None  # None unless it is fresh.
    feed: str | None
    anchor: Point | None
    margin_m: float
    providers: list[ProviderStatus]
    layers: list[LayerStatus]
    keeper: KeeperStatus | None


async def describe(home: Home) -> Device:
    async with AsyncClient(home) as client:
        status = await client.status()
        try:
            position = await client.where()
        except NoPosition:
            position = None
    text, colour = headline(status)
    rings = status.rings.place, status.rings.cohort
    return Device(
        headline=(text, colour),
        warnings=[warning for warning in status.warnings if warning not in text],
        mechanism=status.mechanism,
        k=status.k,
        own_head=all(ring.head == status.id for ring in rings if ring),
        position=position,
        feed=_feed(home),
        anchor=status.anchor,
        margin_m=status.margin_m,
        providers=[provider for provider in status.providers if provider.kind != "point"],
        layers=status.atlas.layers if status.atlas else [],
        keeper=status.atlas.keeper if status.atlas else None,
    )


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
