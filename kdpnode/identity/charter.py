"""A network's settings, providers and revoked peers, versioned and signed by its offline key.

A signed charter is one line of JSON, `{"format": 1, "charter": {...}, "signature": "..."}`. The
signature covers the bytes of the inner object as they stand, so a node can check and pass on a
charter that has fields it does not know.
"""

import re
from typing import Literal, TypeAlias, get_args
from urllib.parse import parse_qsl, urlsplit

import msgspec
from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from msgspec import Raw, Struct

from kdpnode.errors import BadInput, UnknownProvider
from kdpnode.identity.certificates import ID_BYTES, key_id, parse_certificate, public_key_of
from kdpnode.schema import MAX_WITHIN_M, Query
from kdpnode.wire.limits import NEAREST_SCALE, RADIUS_SCALE_M
from kdpnode.wire.queries import Question

Mechanism: TypeAlias = Literal["cohort", "paper"]
ProviderKind: TypeAlias = Literal["ogc", "overpass"]

DEFAULT_K = 20

# The least and the greatest value of each setting.
LIMITS = {
    "version": (1, 2**31),
    "k": (2, 200),
    "privacy_radius_m": (10, 5_000),
    "alpha": (2, 32),
    "slots": (1, 64),
    "reach_m": (1, 50_000),
}
MAX_PROVIDERS = 16
MAX_URL_CHARS = 1000
MAX_ATTRIBUTION_CHARS = 300
MAX_REVOKED = 2000
MAX_ALWAYS_STANDING = 16
MAX_SIGNED_BYTES = 160 * 1024  # Room for a charter that meets all the limits above.

# The same key signs certificates; this prefix keeps one signature from passing as the other.
_CONTEXT = b"kdpnode charter 1\0"
_PROVIDER_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,39}")
_SECRET_NAME = re.compile(r"key|token|secret|passw|pwd|auth|credential|sig(nature)?$|app_?id", re.I)
_SECRET_VALUE = re.compile(r"(?=[\w-]{0,40}\d)[A-Za-z0-9]{20}|[0-9a-f]{8}(-[0-9a-f]{4}){3}-", re.I)


class ProviderSpec(Struct, frozen=True):
    """A service that heads may ask. A device keeps its API key in a file called `name`."""

    name: str
    kind: ProviderKind
    url: str
    attribution: str | None = None

    def __post_init__(self) -> None:
        if not _PROVIDER_NAME.fullmatch(self.name):
            raise BadInput(
                "a provider's name is a letter or digit, then up to 39 letters, digits, "
                "dots, dashes or underscores"
            )
        if self.kind not in get_args(ProviderKind):
            raise BadInput(f"provider {self.name}: the kind must be ogc or overpass")
        if fault := _url_fault(self.url):
            raise BadInput(f"provider {self.name}: {fault}")
        credit = self.attribution or ""
        if len(credit) > MAX_ATTRIBUTION_CHARS or not credit.isprintable():
            raise BadInput(
                f"provider {self.name}: an attribution is one line of at most "
                f"{MAX_ATTRIBUTION_CHARS} printable characters"
            )


class Charter(Struct, frozen=True, kw_only=True):
    """Only `k`, `providers`, `standing` and `revoked` change between versions."""

    network: bytes
    version: int
    mechanism: Mechanism = "cohort"
    k: int = DEFAULT_K  # A query hides among at least this many peers. Lower is weaker.
    privacy_radius_m: float = 100.0  # The scale of an anchor's noise. Lower is weaker.
    alpha: int = 6  # A place cluster has alpha to 3 * alpha - 1 members.
    slots: int = 4  # How many peers share a cell before it is sorted anew.
    reach_m: float = 2000.0  # How far from its noise point a stand-in may be.
    providers: tuple[ProviderSpec, ...] = ()  # The first is the default.
    # Every cohort keeps these fresh unasked, so the provider never sees a first query for them.
    standing: tuple[Question, ...] = ()
    revoked: frozenset[bytes] = frozenset()

    def __post_init__(self) -> None:
        if self.mechanism not in get_args(Mechanism):
            raise BadInput("the mechanism must be cohort or paper")
        for name, (least, greatest) in LIMITS.items():
            if not least <= getattr(self, name) <= greatest:
                raise BadInput(f"{name} must be between {least} and {greatest}")
        if len(self.providers) > MAX_PROVIDERS:
            raise BadInput(f"a charter may have at most {MAX_PROVIDERS} providers")
        # Folded, because some file systems would give both names one key file.
        if len({provider.name.lower() for provider in self.providers}) < len(self.providers):
            raise BadInput("two providers have the same name")
        if len(self.standing) > MAX_ALWAYS_STANDING:
            raise BadInput(f"a charter may have at most {MAX_ALWAYS_STANDING} standing filters")
        if self.standing and self.mechanism != "cohort":
            raise BadInput("only the cohort mechanism has standing filters")
        if len(self.revoked) > MAX_REVOKED:
            raise BadInput(f"a charter may revoke at most {MAX_REVOKED} devices")
        if any(len(peer) != ID_BYTES for peer in (self.network, *self.revoked)):
            raise BadInput(f"an id has {ID_BYTES} bytes")

    def provider(self, name: str | None) -> ProviderSpec:
        for spec in self.providers:
            if name in (None, spec.name):
                return spec
        names = ", ".join(spec.name for spec in self.providers) or "none"
        asked = "no provider" if name is None else f"no provider called {name[:64]!r}"
        raise UnknownProvider(f"the network's charter has {asked}. It has: {names}")

    def question(self, query: Query) -> Question:
        """Name the provider and round the numbers up, which leaves what a head may see."""
        within_m, nearest = query.within_m or MAX_WITHIN_M, query.nearest
        return Question(
            self.provider(query.provider).name,
            tuple(sorted(query.filter.items())),
            next(step for step in RADIUS_SCALE_M if step >= within_m),
            nearest and next(step for step in NEAREST_SCALE if step >= nearest),
        )


class _Signed(Struct, kw_only=True):
    format: int = 1
    charter: Raw
    signature: bytes


def sign_charter(charter: Charter, key: Ed25519PrivateKey) -> bytes:
    body = msgspec.json.encode(charter, order="deterministic")
    signed = _Signed(charter=Raw(body), signature=key.sign(_CONTEXT + body))
    return msgspec.json.encode(signed) + b"\n"


def open_charter(signed: bytes, authority: bytes) -> Charter:
    """Return the charter, if the network whose certificate is `authority` signed it."""
    if len(signed) > MAX_SIGNED_BYTES:
        raise BadInput(f"a charter may be at most {MAX_SIGNED_BYTES // 1024} KiB long")
    key = public_key_of(parse_certificate(authority))
    try:
        envelope = msgspec.json.decode(signed, type=_Signed)
        if envelope.format != 1:
            raise BadInput(f"the charter has format {envelope.format}. Upgrade kdpnode.")
        key.verify(envelope.signature, _CONTEXT + bytes(envelope.charter))
        charter = msgspec.json.decode(envelope.charter, type=Charter)
    except InvalidSignature as error:
        raise BadInput("the charter is another network's, or was changed after signing") from error
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise BadInput(f"this is not a charter ({error})") from error
    if charter.network != key_id(key):
        raise BadInput("the charter is another network's")
    return charter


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
