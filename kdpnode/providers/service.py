"""What all fetches from one location service share: its address, and how it is reached."""

from collections.abc import Callable
from dataclasses import dataclass

import httpx

from kdpnode.address import is_local_host
from kdpnode.errors import KdpError, ProviderFailed
from kdpnode.providers.keys import ApiKey

# What one box may hold. They bound a keeper's memory; a fuller box is asked for in parts.
MAX_FEATURES = 20_000
MAX_BYTES = 16 * 2**20  # Of one reply, after decompression.


@dataclass(frozen=True, slots=True, kw_only=True)
class HttpPolicy:
    """How one kind of service is to be treated."""

    accept: str
    min_wait_s: float  # After HTTP 429, 503 or 504.


@dataclass(frozen=True, slots=True, kw_only=True, repr=False)
class Access:
    """How this device reaches services."""

    api_key: Callable[[], ApiKey | None] | None = None  # Called once for each fetch.
    proxy: httpx.Proxy | None = None
    contact: str | None = None

    @property
    def user_agent(self) -> str:
        # No version: while devices upgrade one by one, it would tell them apart.
        contact = f"; {self.contact}" if self.contact else ""
        return f"kdpnode (peer-to-peer location privacy daemon{contact})"


@dataclass(frozen=True, slots=True, repr=False)
class Service:
    name: str
    root: httpx.URL  # No request goes to a URL that is not at or below it.
    policy: HttpPolicy
    access: Access

    def failure(self, cause: str) -> ProviderFailed:
        return ProviderFailed(f"provider {self.name} {cause}")

    def covers(self, url: httpx.URL) -> bool:
        root, prefix = self.root, self.root.path.rstrip("/") + "/"
        return (
            (url.scheme, url.raw_host, url.port) == (root.scheme, root.raw_host, root.port)
            and not url.userinfo
            and (url.path + "/").startswith(prefix)
            and ".." not in url.path.removeprefix(prefix)  # It may have been percent-encoded.
        )

    def read_key(self) -> ApiKey | None:
        try:
            key = self.access.api_key() if self.access.api_key else None
            if key and self.root.scheme != "https" and not is_local_host(self.root.host):
                raise KdpError("an API key is sent only over https, or within a LAN")
            return key
        except KdpError as error:
            raise self.failure(f"cannot be asked: on the device that fetches, {error}") from None
