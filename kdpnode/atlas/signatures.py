"""Sign manifests, and check those of other peers against the network's certificates."""

from collections.abc import Callable
from contextlib import suppress

from msgspec.structs import replace

from kdpnode.errors import BadInput
from kdpnode.identity.certificates import Credential, is_signed_by, verified_credential
from kdpnode.identity.device import Identity
from kdpnode.transport.peers import Peers
from kdpnode.wire.codec import pack
from kdpnode.wire.limits import REGION_LEVEL
from kdpnode.wire.tiles import Manifest

# The same key signs in TLS. These keep one signature from passing as another.
_FETCHED = b"kdpnode manifest 1\0"
_WITNESSED = b"kdpnode witness 1\0"

MAX_CERTIFICATES = 8192


class Signatures:
    def __init__(
        self, identity: Identity, peers: Peers, distrusted: Callable[[bytes], bool]
    ) -> None:
        """`distrusted` says whether a peer is revoked or barred."""
        self.distrusted = distrusted
        self.is_ahead = peers.clock.is_ahead
        self._identity = identity
        self._peers = peers
        self._credentials: dict[bytes, Credential] = {}

    def learn(self, certificate: bytes) -> None:
        with suppress(BadInput):
            new = verified_credential(certificate, self._identity.authority)
            old = self._credentials.get(new.id)
            if new.not_after > old.not_after if old else len(self._credentials) < MAX_CERTIFICATES:
                self._credentials[new.id] = new

    def credential(self, peer: bytes) -> Credential | None:
        me = self._peers.me
        return me if peer == me.id else self._credentials.get(peer)

    def signed(self, manifest: Manifest) -> Manifest:
        mine = replace(manifest, keeper=self._peers.me.id, witness=None)
        return replace(mine, signature=self._identity.signing_key.sign(_FETCHED + _body(mine)))

    def witnessed(self, manifest: Manifest) -> Manifest:
        """Add this peer's word that the manifest came to it from the region's keepers."""
        signature = self._identity.signing_key.sign(_WITNESSED + _body(manifest))
        return replace(manifest, witness=(self._peers.me.id, signature))

    def is_genuine(self, manifest: Manifest) -> bool:
        return (
            REGION_LEVEL <= manifest.asked_level <= manifest.square.level
            and not self.is_ahead(manifest.fetched_at)
            and self._holds(manifest, manifest.keeper, manifest.signature, _FETCHED)
        )

    def has_witness(self, manifest: Manifest) -> bool:
        witness, signature = manifest.witness or (manifest.keeper, b"")
        return witness != manifest.keeper and self._holds(manifest, witness, signature, _WITNESSED)

    def _holds(self, manifest: Manifest, signer: bytes, signature: bytes, context: bytes) -> bool:
        credential = self.credential(signer)
        if (
            credential is None
            or self.distrusted(signer)
            or manifest.fetched_at > credential.not_after
        ):
            return False
        return is_signed_by(credential, signature, context + _body(manifest))


def _body(manifest: Manifest) -> bytes:
    return pack(replace(manifest, signature=b"", witness=None))
