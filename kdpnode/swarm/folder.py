"""What a swarm keeps in its folder."""

from pathlib import Path
from shlex import quote
from typing import Literal

import msgspec
from msgspec import Struct

from kdpnode.errors import KdpError
from kdpnode.geometry.features import Feature
from kdpnode.geometry.sphere import Point
from kdpnode.storage.home import Home
from kdpnode.storage.private import load, write_private


class Member(Struct, frozen=True, kw_only=True):
    name: str
    home: str
    socket: str
    address: str
    pid: int


class PlacesServer(Struct, frozen=True, kw_only=True):
    url: str
    log: str
    pid: int


class Manifest(Struct, frozen=True, kw_only=True):
    """`swarm.json`: what the last `up` started."""

    format: int = 1
    nodes: list[Member]
    provider: PlacesServer | None = None


class Plan(Struct, frozen=True, kw_only=True):
    """What the last `up` was asked for, so that the next needs no options."""

    format: int = 1
    nodes: int
    devices: list[Point] | None  # None stands for the made-up city's people.


class _Places(Struct, frozen=True, kw_only=True):
    format: Literal[1] = 1
    features: list[Feature]


class SwarmFolder:
    def __init__(self, path: Path) -> None:
        self.path = path.resolve()
        self.manifest_file = self.path / "swarm.json"
        self.plan_file = self.path / "swarm-plan.json"
        self.network = self.path / "network"
        self.nodes = self.path / "nodes"
        # The places server is no node, but it has a lock and a log as they do.
        self.provider = Home(self.path / "provider")
        self.places_file = self.provider.path / "places.json"
        self.requests_log = self.provider.path / "requests.log"

    def home(self, name: str) -> Home:
        # Never the manifest's path: in a copy of the folder, that is the original's node.
        return Home(self.nodes / name)

    def homes(self) -> list[Home]:
        """Return every home in the folder, whether or not the last `up` used it."""
        return [self.provider, *map(Home, sorted(self.nodes.glob("*/")))]

    def manifest(self) -> Manifest:
        manifest = load(self.manifest_file, Manifest)
        if manifest is None:
            raise self.absent()
        return manifest

    def save_places(self, places: list[Feature]) -> None:
        # Not `save`, whose layout and size limit suit small files that people read.
        write_private(self.places_file, msgspec.json.encode(_Places(features=places)))

    def load_places(self) -> list[Feature]:
        try:
            return msgspec.json.decode(self.places_file.read_bytes(), type=_Places).features
        except msgspec.DecodeError as error:
            raise KdpError(f"{self.places_file} is damaged. Give --places again.") from error

    def stopped(self) -> KdpError:
        return KdpError(f"The swarm in {self.path} is stopped. Start it with: {self._up}")

    def absent(self) -> KdpError:
        return KdpError(f"There is no swarm in {self.path}. Start one with: {self._up}")

    @property
    def _up(self) -> str:
        return f"kdp swarm up --dir {quote(str(self.path))}"


def node_name(index: int) -> str:
    return f"n{index + 1:04}"
