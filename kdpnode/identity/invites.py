"""The files that pass between a network and a device, and the device's side of joining.

Format 1 of each file has a second key, which is ignored.
"""

import os
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

from msgspec import Struct

from kdpnode.address import parse_address
from kdpnode.errors import BadInput, KdpError
from kdpnode.identity.authority import make_keys
from kdpnode.identity.certificates import KEY_BYTES, Credential, raw_key_id
from kdpnode.identity.charter import Charter
from kdpnode.identity.device import (
    Key,
    Keys,
    StoredIdentity,
    StoredSecret,
    load_secret,
    save_charter,
)
from kdpnode.identity.revocations import KnownCharters
from kdpnode.storage.home import Home
from kdpnode.storage.private import load, read_file, save


class Request(Struct, frozen=True, kw_only=True, tag="request"):
    """A device's public key, for the network to certify."""

    format: int = 2
    public_key: Key

    @property
    def id(self) -> bytes:
        return raw_key_id(self.public_key)

    @classmethod
    def for_keys(cls, keys: Keys) -> "Request":
        return cls(public_key=keys.public_key)


class Invite(Struct, frozen=True, kw_only=True, tag="invite"):
    """All that a device needs to join. A renewal, or the answer to a request, has no `keys`."""

    format: int = 2
    authority: bytes
    certificate: bytes
    charter: bytes
    peers: tuple[str, ...]
    keys: Keys | None


class Joined(NamedTuple):
    credential: Credential
    charter: Charter
    renewed: bool  # The home had this identity already.


class _RequestKeys(Struct, kw_only=True):
    format: int = 2
    keys: Keys


def own_keys(home: Home) -> Keys | None:
    """Return the keys of the home's identity, or else those that await an invite."""
    stored = load(home.identity_file, StoredIdentity) or load(home.request_file, _RequestKeys)
    return stored.keys if stored else None


def make_request(home: Home) -> Request:
    """Make keys that stay in the home. Asking again, even after joining, gives the same request."""
    keys = own_keys(home)
    if keys is None:
        keys = make_keys(os.urandom)
        save(home.request_file, _RequestKeys(keys=keys), replace=False)
    return Request.for_keys(keys)


def join(home: Home, invite: Invite, *, now: float) -> Joined:
    """Set a home up from an invite, or renew it. Nothing is written until all is checked."""
    current = load(home.identity_file, StoredIdentity)
    keys = invite.keys or own_keys(home)
    if keys is None:
        raise BadInput(
            f"the invite is a renewal or answers a request, and {home.path} has no keys for it. "
            "Use it on the device that it was made for."
        )
    offered = StoredIdentity(
        authority=invite.authority, certificate=invite.certificate, keys=keys, peers=invite.peers
    )
    credential = offered.verify()
    for peer in invite.peers:
        parse_address(peer)
    known = _known_charters(home, invite)
    charter = known.latest
    if current is not None:
        _check_renewal(home, current, offered)
    if credential.id in charter.revoked:
        raise BadInput("this device has been revoked. Join with a new invite in a new home.")
    if credential.not_after <= now:
        raise BadInput(
            f"the invite expired on {day(credential.not_after)}, and this device's clock says "
            f"{day(now)}. If the clock is right, ask for a new one."
        )

    # The identity goes last, so that no crash leaves one without a secret or a charter.
    if current is None and not home.secret_file.exists():
        save(home.secret_file, StoredSecret(secret=os.urandom(KEY_BYTES)), replace=False)
    load_secret(home)
    save_charter(home, known.signed)
    save(home.identity_file, offered, replace=current is not None)
    if invite.keys is None:
        home.request_file.unlink(missing_ok=True)
    return Joined(credential, charter, renewed=current is not None)


def export(path: Path, value: Invite | Request) -> None:
    # Not `replace=False`, which needs hard links: these files often go on a FAT memory stick.
    if os.path.lexists(path):
        raise KdpError(f"{path} already exists, and was left alone. Choose another name.")
    save(path, value)


def day(time_s: float) -> str:
    return datetime.fromtimestamp(time_s, UTC).date().isoformat()


def _check_renewal(home: Home, current: StoredIdentity, offered: StoredIdentity) -> None:
    if (current.authority, current.keys) != (offered.authority, offered.keys):
        raise already_joined(home)
    old, new = current.verify(), offered.verify()
    if new.not_before < old.not_before and new.not_after < old.not_after:
        raise BadInput("the invite is older than this device's certificate, which was kept")


def _known_charters(home: Home, invite: Invite) -> KnownCharters:
    """Merge the invite's charter with the home's, so that no revocation is undone."""
    known = KnownCharters.open(invite.charter, invite.authority)
    for line in (read_file(home.charter_file) or b"").splitlines():
        with suppress(BadInput):  # Joining again is how a damaged charter gets repaired.
            known = known.merged(KnownCharters.open(line, invite.authority))
    return known


def already_joined(home: Home) -> KdpError:
    return KdpError(
        f"{home.path} already has an identity, which was kept. "
        "For another, choose a new home: kdp --home DIR join ..."
    )
