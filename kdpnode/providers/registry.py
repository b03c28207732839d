"""Turn a charter's entry into a provider."""

from collections.abc import Callable
from urllib.parse import urlsplit

from kdpnode.errors import BadInput
from kdpnode.identity.charter import ProviderSpec
from kdpnode.providers.keys import ApiKey, read_api_key
from kdpnode.providers.point_services import service_for
from kdpnode.providers.provider import Provider

__all__ = ["ApiKey", "check_proxy", "default_attribution", "make_provider", "read_api_key"]

_OPENSTREETMAP = "© OpenStreetMap contributors, ODbL 1.0, https://www.openstreetmap.org/copyright"


def make_provider(
    spec: ProviderSpec,
    *,
    api_key: Callable[[], ApiKey | None] | None = None,
    proxy: str | None = None,
    contact: str | None = None,
) -> Provider:
    """Make a provider, without I/O. It holds connections only while a fetch runs.

    Keep one for each service: it remembers the service's limits. `api_key` is called once for
    each fetch.
    """
    # Most nodes never fetch, and are spared these megabytes.
    import httpx

    from kdpnode.providers.ogc import OgcProvider
    from kdpnode.providers.overpass import OverpassProvider
    from kdpnode.providers.point import PointProvider
    from kdpnode.providers.service import Access

    kinds: dict[str, Callable[[str, str, Access], Provider]] = {
        "ogc": OgcProvider,
        "overpass": OverpassProvider,
        "point": PointProvider,
    }
    try:
        through = None if proxy is None else httpx.Proxy(check_proxy(proxy))
        access = Access(api_key=api_key, proxy=through, contact=contact)
        return kinds[spec.kind](spec.name, spec.url, access)
    except (httpx.InvalidURL, UnicodeError):
        raise BadInput(f"provider {spec.name}: its URL, or the proxy's, is not valid") from None


def check_proxy(url: str) -> str:
    """Return `url` if it names a proxy. The error does not quote it: it may hold a password."""
    try:
        parts = urlsplit(url)
        if (
            parts.scheme in ("socks5", "socks5h", "http", "https")
            and parts.hostname
            and parts.port != 0
            and (parts.port or not parts.scheme.startswith("socks"))
            and parts.path in ("", "/")
            and url.isprintable()
            and " " not in url
        ):
            return url
    except ValueError:
        pass
    raise BadInput(
        "a proxy is socks5://HOST:PORT, http://HOST:PORT or https://HOST:PORT, "
        "such as socks5://127.0.0.1:9050 for Tor"
    )


def default_attribution(spec: ProviderSpec) -> str | None:
    """Return the credit that a service's data needs, if its kind or URL tells whose it is."""
    if spec.kind == "point":
        return service_for(spec.url).attribution
    return _OPENSTREETMAP if spec.kind == "overpass" else None
