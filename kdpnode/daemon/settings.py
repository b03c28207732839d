"""How `kdp run` starts a home's node when it is given no flags."""

from msgspec import Struct
from msgspec.structs import replace

from kdpnode.storage.home import Home
from kdpnode.storage.private import load

DEFAULT_LISTEN = "[::]:7420"  # Every interface, IPv4 and IPv6.
DEFAULT_ATLAS_BUDGET_BYTES = 32 << 20
# Format 1 lacks `http_host`, `proxy`, `metered` and `atlas_budget`. A release that knows only that
# one must refuse this file, or it would go round the proxy.
FORMAT = 2


class Settings(Struct, frozen=True):
    """At most one of `gpsd`, `gpx` and `nmea` is set. With none, positions come by the API."""

    listen: str = DEFAULT_LISTEN
    advertise: str | None = None
    http: int | None = None
    http_host: tuple[str, ...] = ()
    gpsd: str | None = None
    gpx: str | None = None
    nmea: str | None = None
    proxy: str | None = None
    metered: bool = False
    atlas_budget: int = DEFAULT_ATLAS_BUDGET_BYTES
    format: int = FORMAT


def load_settings(home: Home) -> Settings:
    return replace(load(home.settings_file, Settings) or Settings(), format=FORMAT)
