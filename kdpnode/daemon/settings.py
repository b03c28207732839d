"""How `kdp run` starts a home's node when it is given no flags."""

from msgspec import Struct

from kdpnode.storage.home import Home
from kdpnode.storage.private import load

DEFAULT_LISTEN = "[::]:7420"  # Every interface, IPv4 and IPv6.


class Settings(Struct, frozen=True):
    """At most one of `gpsd`, `gpx` and `nmea` is set. With none, positions come by the API."""

    listen: str = DEFAULT_LISTEN
    advertise: str | None = None
    http: int | None = None
    gpsd: str | None = None
    gpx: str | None = None
    nmea: str | None = None
    format: int = 1


def load_settings(home: Home) -> Settings:
    return load(home.settings_file, Settings) or Settings()
