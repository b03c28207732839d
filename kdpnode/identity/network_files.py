"""The files in a network's folder."""

from pathlib import Path

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from msgspec import Struct

from kdpnode.errors import KdpError
from kdpnode.identity.authority import Authority
from kdpnode.identity.certificates import parse_certificate, public_key_of, raw_key_id
from kdpnode.identity.device import Key
from kdpnode.storage.private import load, save

KEY_FILE = "network-key.json"
CHARTER_FILE = "charter.json"
DEVICES_FILE = "devices.json"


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


def load_authority(folder: Path) -> Authority:
    stored = load(folder / KEY_FILE, _StoredKey)
    if stored is None:
        raise KdpError(f"{folder / KEY_FILE} is missing. Restore it from a backup.")
    key = Ed25519PrivateKey.from_private_bytes(stored.key)
    if public_key_of(parse_certificate(stored.certificate)) != key.public_key():
        raise KdpError(f"{folder / KEY_FILE} is damaged. Restore it from a backup.")
    return Authority(key, stored.certificate)


def save_authority(folder: Path, authority: Authority) -> None:
    key = _StoredKey(certificate=authority.certificate, key=authority.key.private_bytes_raw())
    save(folder / KEY_FILE, key, replace=False)


def load_devices(folder: Path) -> list[Device] | None:
    stored = load(folder / DEVICES_FILE, _StoredDevices)
    return stored.devices if stored else None


def save_devices(folder: Path, devices: list[Device]) -> None:
    save(folder / DEVICES_FILE, _StoredDevices(devices=devices))
