"""Hold the newest charter, spread it to linked peers, and judge peers by it."""

import logging
from collections.abc import Callable

from kdpnode.errors import BadInput, KdpError
from kdpnode.identity.certificates import Credential
from kdpnode.identity.charter import open_charter
from kdpnode.transport.channel import Declined
from kdpnode.transport.peers import Peers
from kdpnode.wire.codec import ProtocolError
from kdpnode.wire.limits import PROTOCOL_VERSION
from kdpnode.wire.links import Greeting, Hello, NewCharter

log = logging.getLogger(__name__)


class Charters:
    def __init__(
        self,
        signed: bytes,
        authority: bytes,
        wall_time: Callable[[], float],
        store: Callable[[bytes], None],
    ) -> None:
        self.latest = open_charter(signed, authority)
        self.on_change: list[Callable[[], None]] = []
        self.signed = signed
        self._authority = authority
        self._wall_time = wall_time
        self._store = store

    def spread_over(self, peers: Peers) -> None:
        self._peers = peers
        peers.on_linked.append(lambda link: link.send(0, self._greeting()))
        peers.handle(Greeting, self._on_greeting)
        peers.handle(Hello, lambda *_: _check_protocol(1))
        peers.handle(NewCharter, self._on_charter)

    def objection(self, peer: Credential) -> str | None:
        """Say why a certificate that the network signed is no good now, if it is not."""
        now, whose = self._wall_time(), f"the certificate of {peer.id.hex()[:8]}"
        if peer.id in self.latest.revoked:
            return f"{whose} has been revoked"
        if now > peer.not_after:
            return f"{whose} has expired"
        if now < peer.not_before:
            return f"{whose} is not yet valid; check the clocks"
        return None

    def apply(self, signed: bytes) -> int:
        """Adopt a charter unless it is older, and return the version now held."""
        charter, held = open_charter(signed, self._authority), self.latest
        if charter.version < held.version:
            raise BadInput(f"that is charter {charter.version}, and this node has {held.version}")
        if charter.version == held.version and charter != held:
            raise BadInput(f"this node has another charter that is also version {held.version}")
        if charter.version > held.version:
            self.latest, self.signed = charter, signed
            log.info("charter %d is in force", charter.version)
            # A revoked peer is sent it too, so that it can tell its owner why it is cut off.
            for link in self._peers.links():
                link.send(0, NewCharter(signed))
            self._peers.sweep()
            for callback in self.on_change:
                callback()
            self._store(signed)
        return self.latest.version

    def _greeting(self) -> Greeting:
        return Greeting(PROTOCOL_VERSION, self.latest.version, max(0.0, self._wall_time()))

    def _on_greeting(self, sender: Credential, greeting: Greeting) -> None:
        _check_protocol(greeting.protocol_version)
        self._peers.clock.hear(sender.id, greeting.time)
        if greeting.charter_version < self.latest.version:
            self._peers.notify_if_linked(sender.id, NewCharter(self.signed))

    def _on_charter(self, sender: Credential, message: NewCharter) -> None:
        try:
            if message.signed != self.signed:
                self.apply(message.signed)
        except BadInput as error:
            raise Declined(str(error)[:1000]) from error
        except KdpError as error:
            log.error("%s", error)


def _check_protocol(theirs: int) -> None:
    if theirs != PROTOCOL_VERSION:
        old, new = sorted((theirs, PROTOCOL_VERSION))
        raise ProtocolError(
            f"one device speaks protocol {old} and the other {new}; "
            f"upgrade kdpnode on the one that speaks {old}"
        )
