"""The folder from which one person runs a network: its key, its charter and its devices."""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from ipaddress import ip_address
from pathlib import Path

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey
from msgspec.structs import replace

from kdpnode.address import format_address, parse_address
from kdpnode.errors import BadInput, KdpError
from kdpnode.identity.authority import DEFAULT_VALID_S, Authority, make_keys
from kdpnode.identity.certificates import ID_BYTES
from kdpnode.identity.charter import Charter, open_charter
from kdpnode.identity.device import Keys
from kdpnode.identity.invites import Invite, Request, export
from kdpnode.identity.network_files import (
    CHARTER_FILE,
    DEVICES_FILE,
    KEY_FILE,
    Device,
    load_authority,
    load_devices,
    save_authority,
    save_devices,
)
from kdpnode.identity.settings import NetworkSettings, first_charter, next_charter
from kdpnode.storage.private import locked, make_private_folder, read_file, write_private

MAX_NAME_CHARS = 64
MAX_PEERS = 16
SHORT_ID_CHARS = 8  # As `kdp status` shows an id.


class Network:
    """An open network. A new charter is stored at once, and `devices` by `save_devices`."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.charter_file = folder / CHARTER_FILE
        self.authority = load_authority(folder)
        devices, signed = load_devices(folder), read_file(self.charter_file)
        remedy = "Restore it from a backup, or from a running node with: kdp network recover"
        if devices is None or signed is None:
            missing = DEVICES_FILE if devices is None else CHARTER_FILE
            raise KdpError(f"{folder / missing} is missing. {remedy}")
        self.devices = devices
        self._saved = list(devices)
        self.signed = signed
        try:
            self.charter = open_charter(signed, self.authority.certificate)
        except BadInput as error:
            raise KdpError(f"{self.charter_file} cannot be used: {error}. {remedy}") from error

    def find(self, name: str) -> Device | None:
        """Return the latest device of this name: a revoked one's name may be used again."""
        return next((device for device in reversed(self.devices) if device.name == name), None)

    def is_revoked(self, device: Device) -> bool:
        return device.id in self.charter.revoked

    def amend(self, settings: NetworkSettings) -> None:
        self._publish(next_charter(self.charter, settings))

    def invite(
        self,
        name: str,
        *,
        now: float,
        peers: Sequence[str] = (),
        request: Request | None = None,
        valid_s: float = DEFAULT_VALID_S,
    ) -> Invite:
        """Admit a device. Without `peers` it gets those of the invite before."""
        if not (0 < len(name) <= MAX_NAME_CHARS and name.isprintable() and name == name.strip()):
            raise BadInput(
                f"a device's name has 1 to {MAX_NAME_CHARS} printable characters, "
                "and no space at either end"
            )
        if (namesake := self.find(name)) and not self.is_revoked(namesake):
            raise BadInput(f"there is a device called {name!r}. Renew it, or revoke it first.")
        keys = None
        if request is None:
            keys = make_keys(os.urandom)
            request = Request.for_keys(keys)
        if request.id in self.charter.revoked:
            raise BadInput("this request is from a revoked device, which needs a new home")
        for other in self.devices:
            # A second certificate would put one key under two names.
            if other.public_key == request.public_key:
                raise BadInput(f"this request was answered already, for {other.name!r}")
        device = Device(
            name=name,
            public_key=request.public_key,
            expires=now + valid_s,
            peers=_dialable(peers) or (self.devices[-1].peers if self.devices else ()),
        )
        self.devices.append(device)
        return self._certify(device, keys, now)

    def renew(
        self, name: str, *, now: float, peers: Sequence[str] = (), valid_s: float = DEFAULT_VALID_S
    ) -> Invite:
        """Certify a device's public key again."""
        old = self.get(name)
        if self.is_revoked(old):
            raise BadInput(f"{name!r} has been revoked. Invite it anew.")
        new = replace(old, expires=now + valid_s, peers=_dialable(peers) or old.peers)
        self.devices[self.devices.index(old)] = new
        return self._certify(new, None, now)

    def revoke(self, name_or_id: str) -> bytes:
        """Return the revoked id. A whole id need not be in the list, which may be out of date."""
        peer, charter = self._id_of(name_or_id), self.charter
        if peer not in charter.revoked:
            revoked = charter.revoked | {peer}
            self._publish(replace(charter, version=charter.version + 1, revoked=revoked))
        return peer

    def get(self, name: str) -> Device:
        device = self.find(name)
        if device is None:
            raise BadInput(f"there is no device called {name!r}. See: kdp network list")
        return device

    def save_devices(self) -> None:
        save_devices(self.folder, self.devices)
        self._saved = list(self.devices)

    def hand_out(self, invite: Invite, path: Path) -> None:
        """Write an invite. The list goes first, so every certificate out there can be revoked."""
        before = self._saved
        self.save_devices()
        try:
            export(path, invite)
        except KdpError:
            self.devices = before  # Frees the name for another try.
            self.save_devices()
            raise

    def _id_of(self, text: str) -> bytes:
        digits = text.lower()
        if self.find(text) or not re.fullmatch(f"[0-9a-f]{{{SHORT_ID_CHARS},}}", digits):
            return self.get(text).id
        if digits == self.charter.network.hex():
            raise BadInput("that is the network's id, and not a device's")
        if len(digits) == 2 * ID_BYTES:
            return bytes.fromhex(digits)
        matches = [device.id for device in self.devices if device.id.hex().startswith(digits)]
        if len(matches) != 1:
            raise BadInput(
                f"{len(matches)} devices have an id that starts with {digits[:64]}. "
                f"Give a name, or all {2 * ID_BYTES} digits of an id. See: kdp network list"
            )
        return matches[0]

    def _publish(self, charter: Charter) -> None:
        if charter != self.charter:
            signed = self.authority.sign_charter(charter)
            # Opening it applies the same limits as every node will.
            self.charter, self.signed = open_charter(signed, self.authority.certificate), signed
            write_private(self.charter_file, signed)

    def _certify(self, device: Device, keys: Keys | None, now: float) -> Invite:
        certificate = self.authority.issue(
            Ed25519PublicKey.from_public_bytes(device.public_key),
            random=os.urandom,
            now=now,
            valid_s=device.expires - now,
        )
        return Invite(
            authority=self.authority.certificate,
            certificate=certificate,
            charter=self.signed,
            peers=device.peers,
            keys=keys,
        )


def holds_network(folder: Path) -> bool:
    """A key with no charter and no device is only what an interrupted `create_network` left."""
    return (folder / CHARTER_FILE).exists() or bool(load_devices(folder))


def create_network(folder: Path, settings: NetworkSettings, *, now: float) -> Network:
    """Make a network, or finish making one. A key that is there already is never replaced."""
    charter = first_charter(bytes(ID_BYTES), settings)
    make_private_folder(folder)
    with locked(folder):
        check_unused(folder)
        if not (folder / KEY_FILE).exists():
            save_authority(folder, Authority.create(os.urandom, now))
        authority = load_authority(folder)
        save_devices(folder, [])
        signed = authority.sign_charter(replace(charter, network=authority.network))
        write_private(folder / CHARTER_FILE, signed, replace=False)
        return Network(folder)


def check_unused(folder: Path) -> None:
    if holds_network(folder):
        raise KdpError(
            f"{folder} already holds a network's files, which were kept. "
            "Choose another folder, or change this network with: kdp network set"
        )


@contextmanager
def open_network(folder: Path) -> Iterator[Network]:
    """Open a network for one command at a time, so that no invite or revocation is lost."""
    if not holds_network(folder):
        if (folder / KEY_FILE).exists():
            raise KdpError(
                f"{folder} holds a key but no charter. If the network runs, use: kdp network "
                "recover. If `kdp network create` was interrupted, run that again."
            )
        raise KdpError(f"{folder} holds no network. Make one with: kdp network create")
    with locked(folder):
        yield Network(folder)


def _dialable(peers: Sequence[str]) -> tuple[str, ...]:
    addresses = dict.fromkeys(parse_address(peer) for peer in peers)
    if len(addresses) > MAX_PEERS:
        raise BadInput(f"an invite may name at most {MAX_PEERS} peers")
    for host, port in addresses:
        wildcard = False
        with suppress(ValueError):
            wildcard = ip_address(host).is_unspecified
        if wildcard or port == 0:
            raise BadInput(
                f"nobody can connect to {format_address(host, port)}. "
                "Give the address at which other devices reach that peer."
            )
    return tuple(format_address(host, port) for host, port in addresses)
