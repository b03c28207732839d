"""A provider as a charter names it."""

import re
from typing import Literal, TypeAlias, get_args
from urllib.parse import parse_qsl, urlsplit

from msgspec import Struct

from kdpnode.errors import BadInput

ProviderKind: TypeAlias = Literal["ogc", "overpass", "point"]

MAX_URL_CHARS = 1000
MAX_ATTRIBUTION_CHARS = 300

_PROVIDER_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,39}")
_SECRET_NAME = re.compile(r"key|token|secret|passw|pwd|auth|credential|sig(nature)?$|app_?id", re.I)
_SECRET_VALUE = re.compile(r"(?=[\w-]{0,40}\d)[A-Za-z0-9]{20}|[0-9a-f]{8}(-[0-9a-f]{4}){3}-", re.I)


class ProviderSpec(Struct, frozen=True):
    """A service that keepers may ask. A device keeps its API key in a file called `name`."""

    name: str
    kind: ProviderKind
    url: str
    attribution: str | None = None

    def __post_init__(self) -> None:
        check_provider_name(self.name)
        if self.kind not in get_args(ProviderKind):
            raise BadInput(f"provider {self.name}: the kind must be ogc, overpass or point")
        fault = _url_fault(self.url)
        if self.kind == "point":
            fault = fault or _template_fault(self.url)
        if fault:
            raise BadInput(f"provider {self.name}: {fault}")
        credit = self.attribution or ""
        if len(credit) > MAX_ATTRIBUTION_CHARS or not credit.isprintable():
            raise BadInput(
                f"provider {self.name}: an attribution is one line of at most "
                f"{MAX_ATTRIBUTION_CHARS} printable characters"
            )


def check_provider_name(name: str) -> None:
    if not _PROVIDER_NAME.fullmatch(name):
        raise BadInput(
            "a provider's name is a letter or digit, then up to 39 letters, digits, "
            "dots, dashes or underscores"
        )


def _url_fault(url: str) -> str | None:
    """Say what is wrong with a provider's URL, without repeating it: it may hold a secret."""
    if len(url) > MAX_URL_CHARS or " " in url or not url.isprintable():
        return f"a URL has at most {MAX_URL_CHARS} characters, and no spaces or control characters"
    try:
        parts = urlsplit(url)
        if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
            return "the URL must start with http:// or https:// and a host"
    except ValueError:
        return "the URL's host or port is not valid"
    if parts.fragment:
        return "the URL may not have a #fragment"
    pairs = parse_qsl(parts.query, keep_blank_values=True)
    if "@" in parts.netloc or any(
        _SECRET_NAME.search(name) or _SECRET_VALUE.search(f"{name} {value}")
        for name, value in pairs
    ):
        return (
            "the URL seems to hold a password or key, and every member can read the charter. "
            "Put the key in each device's home instead, in the file keys/NAME"
        )
    return None


def _template_fault(url: str) -> str | None:
    if "{lat}" not in url or "{lon}" not in url:
        return "a point service's URL must hold both {lat} and {lon}"
    if "{" in urlsplit(url).netloc:
        return "{lat} and {lon} belong in the URL's path or query, not in its host"
    return None
