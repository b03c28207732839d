"""A network's settings, providers, layers and revoked peers, signed by its offline key.

A signed charter is one line of JSON, `{"format": 2, "charter": {...}, "signature": "..."}`. The
signature covers the bytes of the inner object as they stand, so a node can check and pass on a
charter that has fields it does not know. A format-1 charter is stored and passed on as it was
signed, and converted each time it is opened.
"""

from typing import Any, Literal, TypeAlias, get_args

import msgspec
from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from msgspec import Raw, Struct
from msgspec.structs import force_setattr, replace

from kdpnode.errors import BadInput, UnknownProvider
from kdpnode.identity.certificates import ID_BYTES, key_id, parse_certificate, public_key_of
from kdpnode.identity.layers import Layer, default_layer
from kdpnode.identity.provider_spec import ProviderKind as ProviderKind
from kdpnode.identity.provider_spec import ProviderSpec as ProviderSpec

Mechanism: TypeAlias = Literal["cohort", "paper"]

FORMAT = 2
DEFAULT_K = 20
DEFAULT_RADIUS_M: dict[Mechanism, float] = {"cohort": 1000.0, "paper": 100.0}
# The share of an anchor's noise that the places of one district have in common. More hides a home
# better from whoever averages the anchors round it, and worse from whoever has seen the device at
# many other places in its district.
DISTRICT_SHARE = 0.75

# The least and the greatest value of each setting.
LIMITS = {
    "version": (1, 2**31),
    "k": (1, 200),
    "privacy_radius_m": (10, 5_000),
    "district_share": (0, 1),
    "alpha": (2, 32),
    "slots": (1, 64),
    "reach_m": (1, 50_000),
}
MAX_PROVIDERS = 16
MAX_CONTACT_CHARS = 200
MAX_REVOKED = 2000
MAX_STANDING = 16  # Layers beside the providers' default ones.
MAX_SIGNED_BYTES = 192 * 1024  # Room for a charter that meets all the limits above.

_MECHANISMS_DEFAULT = -1.0
_FORMAT_1_DEFAULT_RADIUS_M = 100.0
_FORMAT_1_DISTRICT_SHARE = 0.3


class Charter(Struct, frozen=True, kw_only=True):
    """`check_successor` says what a later version may not change."""

    network: bytes
    version: int
    mechanism: Mechanism = "cohort"
    k: int = DEFAULT_K  # What a device needs hides among at least this many. Lower is weaker.
    privacy_radius_m: float = _MECHANISMS_DEFAULT  # An anchor's noise. Lower is weaker.
    district_share: float = DISTRICT_SHARE
    alpha: int = 6  # A place cluster has alpha to 3 * alpha - 1 members.
    slots: int = 4  # How many peers share a cell before it is sorted anew.
    reach_m: float = 2000.0  # How far from its noise point a stand-in may be.
    providers: tuple[ProviderSpec, ...] = ()  # The first is the default.
    contact: str | None = None  # Goes to providers, in the User-Agent.
    # The owner's layers. One with no selection takes the place of its provider's default layer.
    standing: tuple[Layer, ...] = ()
    no_default_layer: frozenset[str] = frozenset()  # Providers whose default layer is removed.
    revoked: frozenset[bytes] = frozenset()

    def __post_init__(self) -> None:
        if self.mechanism not in get_args(Mechanism):
            raise BadInput("the mechanism must be cohort or paper")
        if self.privacy_radius_m == _MECHANISMS_DEFAULT:
            force_setattr(self, "privacy_radius_m", DEFAULT_RADIUS_M[self.mechanism])
        for name, (least, greatest) in LIMITS.items():
            if not least <= getattr(self, name) <= greatest:
                raise BadInput(f"{name} must be between {least} and {greatest}")
        if len(self.providers) > MAX_PROVIDERS:
            raise BadInput(f"a charter may have at most {MAX_PROVIDERS} providers")
        # Folded, because some file systems would give both names one key file.
        if len({provider.name.lower() for provider in self.providers}) < len(self.providers):
            raise BadInput("two providers have the same name")
        if self.contact is not None:
            _check_contact(self.contact)
        self._check_layers()
        if any(len(peer) != ID_BYTES for peer in (self.network, *self.revoked)):
            raise BadInput(f"an id has {ID_BYTES} bytes")

    def provider(self, name: str | None) -> ProviderSpec:
        for spec in self.providers:
            if name in (None, spec.name):
                return spec
        names = ", ".join(spec.name for spec in self.providers) or "none"
        asked = "no provider" if name is None else f"no provider called {name[:64]!r}"
        raise UnknownProvider(f"the network's charter has {asked}. It has: {names}")

    def layers(self) -> tuple[Layer, ...]:
        """Return the layers in force: the providers' default ones, then the others."""
        if self.mechanism != "cohort":
            return ()
        defaults = [default_layer(p) for p in self.providers if p.name not in self.no_default_layer]
        return tuple({layer.key: layer for layer in (*defaults, *self.standing)}.values())

    def _check_layers(self) -> None:
        if (self.standing or self.no_default_layer) and self.mechanism != "cohort":
            raise BadInput("only the cohort mechanism has layers")
        if sum(bool(layer.selection) for layer in self.standing) > MAX_STANDING:
            raise BadInput(f"a charter may have at most {MAX_STANDING} layers beside the defaults")
        if len({layer.key for layer in self.standing}) < len(self.standing):
            raise BadInput("two layers have the same provider and selection")
        kinds = {spec.name: spec.kind for spec in self.providers}
        if ({layer.provider for layer in self.standing} | self.no_default_layer) - kinds.keys():
            raise BadInput("a layer names a provider that the charter does not have")
        for layer in self.standing:
            if kinds[layer.provider] == "point" and layer.selection:
                raise BadInput(f"{layer.provider} is a point service, so it takes no KEY=VALUE")
            if not layer.selection and layer.provider in self.no_default_layer:
                raise BadInput(f"the default layer of {layer.provider} is both changed and removed")


def check_successor(held: Charter, offered: Charter) -> None:
    """Refuse a change that would show peers a finer or a second view of where every device is."""
    if offered.mechanism != held.mechanism:
        raise BadInput(f"a network's mechanism cannot change, and this one's is {held.mechanism}")
    if offered.privacy_radius_m < held.privacy_radius_m:
        raise BadInput(
            "a network's privacy radius may rise and never fall, "
            f"and this one's is {held.privacy_radius_m:g} m"
        )
    same_grid = offered.privacy_radius_m == held.privacy_radius_m
    if same_grid and offered.district_share != held.district_share:
        raise BadInput("a network's district share changes only when its privacy radius rises")


class _Signed(Struct, kw_only=True):
    format: int = 1
    charter: Raw
    signature: bytes


class _Format1Filter(Struct, array_like=True):
    provider: str
    filter: tuple[tuple[str, str], ...]
    radius_m: int


class _Format1Standing(Struct):
    standing: tuple[_Format1Filter, ...] = ()


def sign_charter(charter: Charter, key: Ed25519PrivateKey) -> bytes:
    if len(charter.revoked) > MAX_REVOKED:
        raise BadInput(f"a charter may revoke at most {MAX_REVOKED} devices")
    body = msgspec.json.encode(charter, order="deterministic")
    signature = key.sign(_context(FORMAT) + body)
    signed = _Signed(format=FORMAT, charter=Raw(body), signature=signature)
    return msgspec.json.encode(signed) + b"\n"


def open_charter(signed: bytes, authority: bytes) -> Charter:
    """Return the charter, if the network whose certificate is `authority` signed it."""
    if len(signed) > MAX_SIGNED_BYTES:
        raise BadInput(f"a charter may be at most {MAX_SIGNED_BYTES // 1024} KiB long")
    key = public_key_of(parse_certificate(authority))
    try:
        envelope = msgspec.json.decode(signed, type=_Signed)
        if envelope.format not in (1, FORMAT):
            raise BadInput(f"the charter has format {envelope.format}. Upgrade kdpnode.")
        body = bytes(envelope.charter)
        key.verify(envelope.signature, _context(envelope.format) + body)
        if envelope.format == 1:
            charter = _from_format_1(body)
        else:
            charter = msgspec.json.decode(body, type=Charter)
    except InvalidSignature as error:
        raise BadInput("the charter is another network's, or was changed after signing") from error
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise BadInput(f"this is not a charter ({error})") from error
    if charter.network != key_id(key):
        raise BadInput("the charter is another network's")
    return charter


def _context(format: int) -> bytes:
    """Keep a signature from passing as a certificate's, or as that of another format."""
    return b"kdpnode charter %d\0" % format


def _from_format_1(body: bytes) -> Charter:
    """Read the old default radius as the new one, and standing filters as layers."""
    fields = msgspec.json.decode(body, type=dict[str, Any])
    charter = msgspec.convert(fields | {"standing": ()}, Charter)
    if charter.mechanism == "cohort" and charter.privacy_radius_m == _FORMAT_1_DEFAULT_RADIUS_M:
        charter = replace(charter, privacy_radius_m=DEFAULT_RADIUS_M["cohort"])
    else:  # The radius stays, so every anchor must.
        charter = replace(charter, district_share=_FORMAT_1_DISTRICT_SHARE)
    defaults = {layer.provider: layer for layer in charter.layers()}
    layers = {layer.key: layer for layer in defaults.values()}
    for old in msgspec.convert(fields, _Format1Standing).standing:
        if default := defaults.get(old.provider):
            layer = replace(default, selection=old.filter, within_m=float(old.radius_m))
            # Filters that differed only in their numbers become one layer, the widest.
            if layer.key not in layers or layers[layer.key].within_m < layer.within_m:
                layers[layer.key] = layer
    standing = tuple(layer for layer in layers.values() if layer not in defaults.values())
    return replace(charter, standing=standing)


def _check_contact(contact: str) -> None:
    fits_a_header = contact.isascii() and contact.isprintable() and contact == contact.strip()
    if not (0 < len(contact) <= MAX_CONTACT_CHARS and fits_a_header) or set(contact) & set("()\\"):
        raise BadInput(
            f"a contact is an email address or a URL, of at most {MAX_CONTACT_CHARS} ASCII "
            "characters, with no brackets or backslashes"
        )
