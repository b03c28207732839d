"""The head's part in `crowd.py`: send each member the leases that it does not have yet."""

from contextlib import suppress
from dataclasses import dataclass, field
from math import inf
from typing import NoReturn

import trio
from msgspec.structs import replace

from kdpnode.identity.certificates import Credential
from kdpnode.overlay.state import RingState
from kdpnode.tasks import Alarm
from kdpnode.transport.channel import CallFailed, Declined
from kdpnode.wire.limits import MAX_LEASES
from kdpnode.wire.links import Ok
from kdpnode.wire.rings import Lease, Leases, RenewLease, View

NEWS_S = 0.25  # New leases are gathered for this long.
RENEWALS_S = 60.0  # Renewals can wait, since the old leases still hold.


@dataclass
class _Holder:
    lease: Lease
    certificate: bytes
    flags: tuple[bool, bool]
    certificates: set[bytes]  # Whose certificates it has.
    sent: dict[bytes, Lease] = field(default_factory=dict)


class LeaseExchange:
    def __init__(self, state: RingState) -> None:
        self._state = state
        self._holders: dict[bytes, _Holder] = {}
        self._send_at = inf
        self._alarm = Alarm()
        state.peers.handle(RenewLease, self._on_renewal)
        state.peers.on_linked.append(lambda link: self._linked(link.peer.id))

    async def run(self) -> NoReturn:
        while True:
            await self._alarm.wait(max(0.0, self._send_at - trio.current_time()))
            if trio.current_time() >= self._send_at:
                self._send_at = inf
                await self._send()

    async def _send(self) -> None:
        peers = self._state.peers
        own = self._news_for(self._holders[peers.me.id]) if peers.me.id in self._holders else []
        for peer, holder in self._holders.items():
            for message in self._news_for(holder) if peers.link(peer) else ():
                peers.notify_if_linked(peer, message)
        for message in own:
            with suppress(CallFailed):
                await peers.call(peers.contact, message, Ok)

    def _news_for(self, receiver: _Holder) -> list[Leases]:
        news = []
        for peer, holder in self._holders.items():
            if holder is not receiver and receiver.sent.get(peer) is not holder.lease:
                receiver.sent[peer] = holder.lease
                known = peer in receiver.certificates
                receiver.certificates.add(peer)
                news.append(replace(holder.lease, certificate=b"" if known else holder.certificate))
        return [Leases(tuple(news[at : at + MAX_LEASES])) for at in range(0, len(news), MAX_LEASES)]

    def _send_within(self, delay_s: float) -> None:
        self._send_at = min(self._send_at, trio.current_time() + delay_s)
        self._alarm.ring()

    def _on_renewal(self, sender: Credential, request: RenewLease) -> None:
        view = self._state.headed
        member = view and view.member(sender.id)
        if not view or not member or request.lease.id != sender.id:
            raise Declined("only a member may give its head its own lease")
        if (request.start, request.end) != (view.start, view.end):
            raise Declined("that lease is for another range")
        old, flags = self._holders.get(sender.id), (member.placed, member.willing)
        has = set(request.certificates)
        # A member that has restarted, or has not yet heard of a newcomer, lacks what it was sent.
        sent = {peer: lease for peer, lease in old.sent.items() if peer in has} if old else {}
        self._holders[sender.id] = _Holder(request.lease, sender.certificate, flags, has, sent)
        routine = old and old.flags == flags and len(sent) == len(old.sent)
        self._send_within(RENEWALS_S if routine else NEWS_S)

    def _linked(self, peer: bytes) -> None:
        """What was sent on an earlier link may have been lost."""
        if holder := self._holders.get(peer):
            holder.sent.clear()
            holder.certificates.clear()
            self._send_within(NEWS_S)

    def view_changed(self, before: View | None) -> None:
        view = self._state.headed
        if view is None or before is None or view.term != before.term:
            self._holders.clear()
        elif gone := self._holders.keys() - {member.id for member in view.members}:
            self._holders = {p: holder for p, holder in self._holders.items() if p not in gone}
            for holder in self._holders.values():
                holder.sent = {p: lease for p, lease in holder.sent.items() if p not in gone}
                holder.certificates -= gone
