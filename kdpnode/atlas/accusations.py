"""Keepers' signed word that another gave false tiles. It spreads to every node, and is stored.

One accuser proves nothing, since it may be the liar. A peer that two have accused is barred: it is
no keeper any more, and its tiles are dropped.
"""

import logging
from collections import Counter
from collections.abc import Callable
from contextlib import suppress

from msgspec.structs import replace

from kdpnode.errors import BadInput, KdpError
from kdpnode.identity.certificates import Credential, is_signed_by, verified_credential
from kdpnode.identity.device import Identity
from kdpnode.schema import Evidence
from kdpnode.storage.folder import Folder
from kdpnode.transport.peers import Peers
from kdpnode.wire.codec import ProtocolError, pack, unpack
from kdpnode.wire.limits import MAX_ACCUSATIONS
from kdpnode.wire.tiles import Accusation, Accuse

log = logging.getLogger(__name__)

FILE = "accusations"
FORMAT = 1
MAX_BY_ONE = 4  # So that one peer cannot crowd the others' out.

_CONTEXT = b"kdpnode accusation 1\0"


class Accusations:
    def __init__(
        self, identity: Identity, peers: Peers, folder: Folder, revoked: Callable[[bytes], bool]
    ) -> None:
        self.barred: set[bytes] = set()
        self.on_change: Callable[[], None] = lambda: None  # Somebody is barred, or no longer.
        self._identity = identity
        self._peers = peers
        self._folder = folder
        self._revoked = revoked
        self._held: dict[tuple[bytes, bytes], Accusation] = {}  # By accused and accuser.
        with suppress(KdpError, ProtocolError):
            if data := folder.read(FILE):
                stored_format, stored = unpack(data, tuple[int, Accuse])
                self._take(stored.accusations if stored_format == FORMAT else ())
        peers.handle(Accuse, self._on_accuse)
        peers.on_linked.append(lambda link: self._send(link.peer.id, *self._held.values()))

    def accuse(self, keeper: bytes, added: int, dropped: int) -> None:
        unsigned = Accusation(keeper, added, dropped, self._peers.me.certificate, b"")
        signature = self._identity.signing_key.sign(_CONTEXT + pack(unsigned))
        self._on_accuse(self._peers.me, Accuse((replace(unsigned, signature=signature),)))

    def evidence(self) -> list[Evidence]:
        found = []
        for peer in sorted(peer for peer in self.barred if not self._revoked(peer)):
            cases = {by: each for (accused, by), each in self._held.items() if accused == peer}
            first, accusers = (
                next(iter(cases.values())),
                " and ".join(map(bytes.hex, sorted(cases))),
            )
            detail = (
                f"as keeper it twice signed tiles with {first.added} places that keepers "
                f"{accusers} did not get from the provider, and without {first.dropped} that they "
                "did. It lies, or the provider answers it differently"
            )
            found.append(Evidence(peer.hex(), detail))
        return found

    def charter_changed(self) -> None:
        """A revoked peer's word counts no longer, and one against it is no longer needed."""
        self._held = {
            key: each for key, each in self._held.items() if not any(map(self._revoked, key))
        }
        self._take(())

    def _on_accuse(self, sender: Credential, message: Accuse) -> None:
        barred = self.barred
        if new := self._take(message.accusations):
            for link in self._peers.links():
                self._send(link.peer.id, *new)
            with suppress(KdpError):  # Peers will tell it again.
                stored = pack((FORMAT, Accuse(tuple(self._held.values()))))
                self._folder.write(FILE, stored, durable=True)
        for peer in self.barred - barred:
            log.warning("keeper %s gave false tiles, and is barred; see kdp doctor", peer.hex())
        if self.barred != barred:
            self.on_change()

    def _take(self, accusations: tuple[Accusation, ...]) -> list[Accusation]:
        new = []
        for each in accusations:
            with suppress(BadInput):
                accuser = verified_credential(each.certificate, self._identity.authority)
                key, text = (each.keeper, accuser.id), pack(replace(each, signature=b""))
                room = sum(by == accuser.id for _, by in self._held) < MAX_BY_ONE
                room &= len(self._held) < MAX_ACCUSATIONS and key not in self._held
                current = not any(map(self._revoked, key)) and each.keeper != accuser.id
                if room and current and is_signed_by(accuser, each.signature, _CONTEXT + text):
                    self._held[key] = each
                    new.append(each)
        accusers = Counter(accused for accused, _ in self._held)
        self.barred = {accused for accused, count in accusers.items() if count > 1}
        return new

    def _send(self, peer: bytes, *accusations: Accusation) -> None:
        if accusations:
            self._peers.notify_if_linked(peer, Accuse(accusations))
