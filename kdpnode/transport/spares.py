"""Tell the peers that this node forwards for who else could, and hear that from its own forwarder.

Rosters show few addresses. Without this, a peer behind NAT may know of no other that can be
dialled, and lose the network when its forwarder dies or moves.
"""

from itertools import islice

from kdpnode.identity.certificates import Credential
from kdpnode.transport.peers import Peers
from kdpnode.wire.limits import SPARE_FORWARDERS
from kdpnode.wire.links import Contact, FindForwarders, Forwarders


class SpareForwarders:
    def __init__(self, peers: Peers) -> None:
        self._peers = peers
        self._reachable: dict[bytes, Contact] = {}  # Linked peers, oldest first.
        self._listeners: set[bytes] = set()
        self._named = Forwarders(())
        peers.handle(FindForwarders, self._on_find)
        peers.handle(Forwarders, self._on_forwarders)
        peers.on_lost.append(self._on_lost)

    def add(self, reachable: Contact) -> None:
        self._reachable[reachable.id] = reachable
        self._tell()

    def discard(self, peer: bytes) -> None:
        self._reachable.pop(peer, None)
        self._tell()

    def _tell(self) -> None:
        """Name those of longest standing, so that listening for long shows few addresses."""
        named = Forwarders(tuple(islice(self._reachable.values(), SPARE_FORWARDERS)))
        if named != self._named:
            self._named = named
            for peer in self._listeners:
                self._peers.notify_if_linked(peer, named)

    def _on_lost(self, peer: bytes) -> None:
        self._listeners.discard(peer)
        self.discard(peer)

    def _on_find(self, sender: Credential, _: FindForwarders) -> None:
        self._listeners.add(sender.id)
        self._peers.notify_if_linked(sender.id, self._named)

    def _on_forwarders(self, sender: Credential, message: Forwarders) -> None:
        if sender.id == self._peers.contact.forwarder:
            self._peers.book.remember(message.contacts)
