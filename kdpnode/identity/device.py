"""Who a device is, and how its home stores that."""

from dataclasses import dataclass, field
from typing import Annotated, TypeAlias

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from msgspec import Meta, Struct

from kdpnode.errors import BadInput, KdpError
from kdpnode.identity.certificates import KEY_BYTES, Credential, verified_credential
from kdpnode.storage.home import Home
from kdpnode.storage.private import load, read_file, write_private

Key: TypeAlias = Annotated[bytes, Meta(min_length=KEY_BYTES, max_length=KEY_BYTES)]


@dataclass(frozen=True, slots=True, kw_only=True)
class Identity:
    authority: bytes = field(repr=False)  # The network's certificate, as DER.
    certificate: bytes = field(repr=False)  # This device's, as DER.
    signing_key: Ed25519PrivateKey = field(repr=False)
    secret: bytes = field(repr=False)  # Keys the anchor's noise. It never leaves the device.
    credential: Credential
    peers: tuple[str, ...]  # Addresses to try first.


class Keys(Struct, frozen=True):
    """A device's private key, raw."""

    signing: Key

    def __repr__(self) -> str:
        return "Keys(…)"

    @property
    def signing_key(self) -> Ed25519PrivateKey:
        return Ed25519PrivateKey.from_private_bytes(self.signing)

    @property
    def public_key(self) -> bytes:
        return self.signing_key.public_key().public_bytes_raw()


class StoredIdentity(Struct, frozen=True, kw_only=True):
    """One file, so that a renewal takes effect in a single step."""

    format: int = 2  # Format 1 has a second key, which is ignored.
    authority: bytes
    certificate: bytes
    keys: Keys
    peers: tuple[str, ...]

    def verify(self) -> Credential:
        """Check that the network signed the certificate, and for these keys."""
        credential = verified_credential(self.certificate, self.authority)
        if credential.public_key != self.keys.public_key:
            raise BadInput("the certificate is for another device's keys")
        return credential


class StoredSecret(Struct, kw_only=True):
    format: int = 1
    secret: Key

    def __repr__(self) -> str:
        return "StoredSecret(…)"


def load_identity(home: Home) -> Identity:
    stored = load(home.identity_file, StoredIdentity)
    if stored is None:
        raise KdpError(f"{home.path} has joined no network. Join one with: kdp join FILE")
    try:
        credential = stored.verify()
    except BadInput as error:
        raise KdpError(f"{home.identity_file} is damaged: {error}") from error
    return Identity(
        authority=stored.authority,
        certificate=stored.certificate,
        signing_key=stored.keys.signing_key,
        secret=load_secret(home),
        credential=credential,
        peers=stored.peers,
    )


def load_secret(home: Home) -> bytes:
    stored = load(home.secret_file, StoredSecret)
    if stored is None:
        raise KdpError(
            f"{home.secret_file} is missing. Restore it from a backup: a new secret would show "
            "peers a second anchor for the same places. If it is lost for good, join with a new "
            "invite in a new home."
        )
    return stored.secret


def load_charter(home: Home) -> bytes:
    """Return the signed charters that the home holds, for `KnownCharters.open`."""
    signed = read_file(home.charter_file)
    if signed is None:
        raise KdpError(
            f"{home.charter_file} is missing. Copy the network's charter file there, "
            "or run again: kdp join FILE"
        )
    return signed


def save_charter(home: Home, signed: bytes) -> None:
    write_private(home.charter_file, signed)
