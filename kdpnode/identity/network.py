"""The folder from which one person runs a network: its key, its charter and its devices."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from ipaddress import ip_address
from pathlib import Path

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey
from msgspec import Struct
from msgspec.structs import replace

from kdpnode.address import format_address, parse_address
from kdpnode.errors import BadInput, KdpError
from kdpnode.identity.authority import DEFAULT_VALID_S, Authority, make_keys
from kdpnode.identity.certificates import parse_certificate, public_key_of, raw_key_id
from kdpnode.identity.charter import Charter, open_charter
from kdpnode.identity.device import Key, Keys
from kdpnode.identity.invites import Invite, Request, export
from kdpnode.identity.settings import NetworkSettings, first_charter, next_charter
from kdpnode.storage.private import load, locked, read_file, save, write_private

KEY_FILE = "network-key.json"
CHARTER_FILE = "charter.json"
DEVICES_FILE = "devices.json"

MAX_NAME_CHARS = 64
MAX_PEERS = 16


class Device(Struct, frozen=True, kw_only=True):
    """What the network remembers of a device. Its name goes no further than this folder."""

    name: str
    public_key: Key
    expires: float
    peers: tuple[str, ...]

    @property
    def id(self) -> bytes:
        return raw_key_id(self.public_key)


class _StoredDevices(Struct, kw_only=True):
    format: int = 2  # Format 1 gives each device a role and a second key, which are ignored.
    devices: list[Device]  # In the order of their invites, revoked ones included.


class _StoredKey(Struct, kw_only=True):
    format: int = 1
    certificate: bytes
    key: Key

    def __repr__(self) -> str:
        return "_StoredKey(…)"


class Network:
    """An open network. A new charter is stored at once, and `devices` by `save_devices`."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.charter_file = folder / CHARTER_FILE
        stored = load(folder / KEY_FILE, _StoredKey)
        devices = load(folder / DEVICES_FILE, _StoredDevices)
        signed = read_file(self.charter_file)
        if stored is None or devices is None or signed is None:
            missing = KEY_FILE if not stored else DEVICES_FILE if not devices else CHARTER_FILE
            raise KdpError(f"{folder / missing} is missing. Restore it from a backup.")
        key = Ed25519PrivateKey.from_private_bytes(stored.key)
        if public_key_of(parse_certificate(stored.certificate)) != key.public_key():
            raise KdpError(f"{folder / KEY_FILE} is damaged. Restore it from a backup.")
        self.authority = Authority(key, stored.certificate)
        self.devices = devices.devices
        self._saved = list(self.devices)
        self.signed = signed
        try:
            self.charter = open_charter(signed, stored.certificate)
        except BadInput as error:
            raise KdpError(f"{self.charter_file} cannot be used: {error}") from error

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

    def revoke(self, name: str) -> None:
        device, charter = self.get(name), self.charter
        if not self.is_revoked(device):
            revoked = charter.revoked | {device.id}
            self._publish(replace(charter, version=charter.version + 1, revoked=revoked))

    def get(self, name: str) -> Device:
        device = self.find(name)
        if device is None:
            raise BadInput(f"there is no device called {name!r}. See: kdp network list")
        return device

    def save_devices(self) -> None:
        save(self.folder / DEVICES_FILE, _StoredDevices(devices=self.devices))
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
    return any((folder / name).exists() for name in (KEY_FILE, CHARTER_FILE, DEVICES_FILE))


def create_network(folder: Path, settings: NetworkSettings, *, now: float) -> Network:
    authority = Authority.create(os.urandom, now)
    charter = first_charter(authority.network, settings)
    if holds_network(folder):
        raise KdpError(
            f"{folder} already holds a network's files, which were kept. "
            "Choose another folder, or change this network with: kdp network set"
        )
    key = _StoredKey(certificate=authority.certificate, key=authority.key.private_bytes_raw())
    save(folder / KEY_FILE, key, replace=False)
    save(folder / DEVICES_FILE, _StoredDevices(devices=[]), replace=False)
    write_private(folder / CHARTER_FILE, authority.sign_charter(charter), replace=False)
    return Network(folder)


@contextmanager
def open_network(folder: Path) -> Iterator[Network]:
    """Open a network for one command at a time, so that no invite or revocation is lost."""
    if not holds_network(folder):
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
