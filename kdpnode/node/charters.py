"""Hold the charter and every revocation, spread them to linked peers, and judge peers by them."""

import logging
from collections.abc import Callable

from kdpnode.errors import BadInput, KdpError
from kdpnode.identity.certificates import Credential
from kdpnode.identity.charter import Charter, check_successor
from kdpnode.identity.revocations import KnownCharters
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
        self._known = self._stored = KnownCharters.open(signed, authority)
        self.latest = self._known.latest  # With the revocations of every charter seen.
        self.on_change: list[Callable[[], None]] = []
        self._authority = authority
        self._wall_time = wall_time
        self._store = store

    @property
    def signed(self) -> bytes:
        return self._known.signed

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
        """Take a charter from the user, and return the version now held.

        One that should not follow the charter in force is refused, but its revocations count.
        """
        offered = KnownCharters.open(signed, self._authority)
        fault = _succession_fault(self._known.in_force.charter, offered.in_force.charter)
        revokes_more = not offered.latest.revoked <= self.latest.revoked
        if revokes_more or not fault:
            self._merge(offered)
        if fault and offered.in_force != self._known.in_force:
            outcome = " Only its revocations were taken." if revokes_more else ""
            raise BadInput(
                f"{fault}.{outcome} If the network's folder came from a backup, "
                "run: kdp network recover"
            )
        return self.latest.version

    def _merge(self, offered: KnownCharters) -> None:
        before, merged = self._known, self._known.merged(offered)
        if merged.digest != before.digest:
            self._known, self.latest = merged, merged.latest
            revoked = len(self.latest.revoked)
            log.info("charter %d is in force, with %d revoked", self.latest.version, revoked)
            news = [NewCharter(c.signed) for c in merged.charters if c not in before.charters]
            # A revoked peer is sent them too, so that it can tell its owner why it is cut off.
            for link in self._peers.links():
                for message in news:
                    link.send(0, message)
            self._peers.sweep()
            for callback in self.on_change:
                callback()
        self.store()

    def store(self) -> None:
        """Write what has not been written yet, such as while the disk was full."""
        if self._stored is not self._known:
            self._store(self._known.signed)
            self._stored = self._known

    def _greeting(self) -> Greeting:
        time = self._peers.clock.reading()
        return Greeting(PROTOCOL_VERSION, self.latest.version, time, self._known.digest)

    def _on_greeting(self, sender: Credential, greeting: Greeting) -> None:
        _check_protocol(greeting.protocol_version)
        self._peers.clock.hear(sender.id, greeting.time)
        # Even to a peer with a later version, which may come from a backup and lack revocations.
        if greeting.charter_digest != self._known.digest:
            for each in self._known.charters:
                self._peers.notify_if_linked(sender.id, NewCharter(each.signed))

    def _on_charter(self, sender: Credential, message: NewCharter) -> None:
        if any(message.signed == each.signed for each in self._known.charters):
            return
        try:
            self._merge(KnownCharters.open_one(message.signed, self._authority))
        except BadInput as error:
            raise Declined(str(error)[:1000]) from error
        except KdpError as error:
            log.error("%s", error)


def _succession_fault(held: Charter, offered: Charter) -> str | None:
    if offered.version < held.version:
        return f"that is charter {offered.version}, and this node has {held.version}"
    if offered.version == held.version and offered != held:
        return f"this node has another charter that is also version {held.version}"
    try:
        check_successor(held, offered)
    except BadInput as error:
        return str(error)
    return None


def _check_protocol(theirs: int) -> None:
    if theirs != PROTOCOL_VERSION:
        old, new = sorted((theirs, PROTOCOL_VERSION))
        raise ProtocolError(
            f"one device speaks protocol {old} and the other {new}; "
            f"upgrade kdpnode on the one that speaks {old}"
        )
