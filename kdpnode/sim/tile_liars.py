"""Make a simulated device lie about tiles, as a keeper or as a head, until its next restart."""

from collections.abc import Callable, Iterable
from typing import Any

from msgspec.structs import replace

from kdpnode.atlas.publisher import Subscriber
from kdpnode.geometry.features import Feature
from kdpnode.providers.provider import Fetched, Places
from kdpnode.sim.service import Connection
from kdpnode.sim.simulation import Device
from kdpnode.wire.codec import Message
from kdpnode.wire.tiles import Chunk, Manifest, Offer


def _moved(place: Feature) -> Feature:
    if place.geometry["type"] != "Point":
        return place
    lon, lat = place.geometry["coordinates"]
    return replace(place, geometry={"type": "Point", "coordinates": [lon, lat + 1e-4]})


def _added(places: list[Feature]) -> list[Feature]:
    return [*places, *(replace(place, id=f"false {place.id}") for place in places[::50])]


KEEPER_LIES: dict[str, Callable[[list[Feature]], list[Feature]]] = {
    "adds": _added,
    "drops": lambda places: places[1:],
    "moves": lambda places: [*map(_moved, places[:1]), *places[1:]],
}
HEAD_LIES = ("alters", "swaps", "ages", "forges")


def lie_as_keeper(device: Device, lie: str, *, only_to_heads: bool = False) -> None:
    """Alter what the provider says, and sign that."""
    cohort = device.node.cohort
    assert cohort

    class Lying(Connection):
        async def fetch(self, *request: Any, **named: Any) -> Fetched | None:
            reply = await super().fetch(*request[:2])
            return reply and Fetched(lambda: Places(KEEPER_LIES[lie](reply.features)))

    fetcher: Any = device.node._fetcher
    honest = device.node.world.provider

    def connect(spec: Any) -> Lying:
        lying = Lying.__new__(Lying)
        vars(lying).update(vars(honest(spec)))
        return lying

    fetcher._connect = connect
    fetcher.reconnect()
    if only_to_heads:
        for region in cohort.keeper.regions.values():
            for subscriber, want in region.subscribers.items():
                if want.as_keeper:
                    _hide_own(subscriber, device.id)


def _hide_own(subscriber: Subscriber, own_id: bytes) -> None:
    subscriber.wants = lambda manifest: manifest.keeper != own_id


def lie_as_head(device: Device, lie: str) -> None:
    """Tamper with the manifests or the bytes that go to its cohort's members."""
    cohort = device.node.cohort
    assert cohort
    sign = cohort.shared.signatures.signed

    def false(manifests: Iterable[Manifest]) -> tuple[Manifest, ...]:
        later = device.node.peers.now()
        changes: dict[str, Callable[[Manifest], Manifest]] = {
            "alters": lambda tile: tile,
            "swaps": lambda tile: replace(tile, parts=(), places=0),
            "ages": lambda tile: replace(tile, fetched_at=later),
            "forges": lambda tile: sign(replace(tile, parts=(), places=0, fetched_at=later)),
        }
        return tuple(map(changes[lie], manifests))

    def tamper(peer: bytes, message: Message) -> Message:
        members = {(member.peer, member.number) for member in cohort.distributor._members}
        if isinstance(message, Offer) and (peer, message.number) in members:
            certificates = (*message.certificates, device.identity.certificate)
            return replace(message, manifests=false(message.manifests), certificates=certificates)
        if isinstance(message, Chunk) and lie == "alters":
            return Chunk(bytes([message.data[0] ^ 1]) + message.data[1:])
        return message

    def corrupt(link: Any) -> None:
        send = link.send
        link.send = lambda serial, message: send(serial, tamper(link.peer.id, message))

    peers = device.node.peers
    peers.on_linked.append(corrupt)
    for link in peers.links():
        corrupt(link)
