"""A network's offline key, which signs its charters and its devices' certificates.

Randomness and time come from the caller, so in a simulation one seed gives the same bytes.
"""

from collections.abc import Callable, Sequence
from typing import Self, TypeAlias

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey

from kdpnode.identity.certificates import (
    KEY_BYTES,
    device_certificate,
    key_id,
    network_certificate,
    parse_certificate,
    read_credential,
)
from kdpnode.identity.charter import Charter, sign_charter
from kdpnode.identity.device import Identity, Keys

RandomBytes: TypeAlias = Callable[[int], bytes]

DAY_S = 86_400
DEFAULT_VALID_S = 365 * DAY_S


class Authority:
    def __init__(self, key: Ed25519PrivateKey, certificate: bytes) -> None:
        self.key = key
        self.certificate = certificate  # DER.
        self.network = key_id(key.public_key())

    @classmethod
    def create(cls, random: RandomBytes, now: float) -> Self:
        key = Ed25519PrivateKey.from_private_bytes(random(KEY_BYTES))
        return cls(key, network_certificate(key, serial=_serial(random), now=now))

    def sign_charter(self, charter: Charter) -> bytes:
        return sign_charter(charter, self.key)

    def issue(
        self,
        public_key: Ed25519PublicKey,
        *,
        random: RandomBytes,
        now: float,
        valid_s: float = DEFAULT_VALID_S,
    ) -> bytes:
        """Return a certificate, as DER, for a device's public key."""
        return device_certificate(
            self.key, public_key, serial=_serial(random), now=now, valid_s=valid_s
        )


def make_keys(random: RandomBytes) -> Keys:
    return Keys(signing=random(KEY_BYTES))


def make_identity(
    authority: Authority,
    *,
    random: RandomBytes,
    now: float,
    peers: Sequence[str] = (),
    valid_s: float = DEFAULT_VALID_S,
) -> Identity:
    """Make a whole device in memory."""
    signing_key = make_keys(random).signing_key
    certificate = authority.issue(signing_key.public_key(), random=random, now=now, valid_s=valid_s)
    return Identity(
        authority=authority.certificate,
        certificate=certificate,
        signing_key=signing_key,
        secret=random(KEY_BYTES),
        credential=read_credential(parse_certificate(certificate)),
        peers=tuple(peers),
    )


def _serial(random: RandomBytes) -> int:
    return int.from_bytes(random(16)) + 1  # It must be positive.
