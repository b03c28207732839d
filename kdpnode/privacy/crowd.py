"""Count a cohort without trusting its head: `hidden_among`.

Each member signs a lease, which says that it is in this cohort, under this head, for some minutes.
The head passes the leases round, with the certificates that a member lacks. A member counts those
in its roster whose lease it can verify, so a head can understate a crowd but not inflate it.
"""

from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache
from math import inf
from typing import NoReturn

import trio

from kdpnode.errors import BadInput
from kdpnode.identity.certificates import Credential, is_signed_by, verified_credential
from kdpnode.identity.device import Identity
from kdpnode.overlay.ring import Ring
from kdpnode.privacy.lease_exchange import LeaseExchange
from kdpnode.tasks import Alarm
from kdpnode.transport.channel import CallFailed, Declined
from kdpnode.wire.codec import pack
from kdpnode.wire.limits import MAX_MEMBERS
from kdpnode.wire.links import Ok
from kdpnode.wire.rings import Lease, Leases, Member, RenewLease, View

# A longer lease costs less traffic, and lets a lying head count a departed member for longer.
LEASE_S = 600
RENEW_S = 180  # A lease is renewed when this much of it is left.
CLOCK_SLACK_S = 120  # A lease that ends later than a fresh one, by more than this, is not counted.
CHECK_S = 30.0  # How often a member compares its lease with the clock, which may have been set.
RETRY_S = 1.0


def statement(view: View, member: Member, ends_at: int) -> bytes:
    """Return what the holder of a lease signs."""
    cohort = view.head.id, view.start, view.end
    return pack(("kdpnode lease", *cohort, member.id, member.placed, member.willing, ends_at))


@lru_cache(MAX_MEMBERS)
def _holder(certificate: bytes, authority: bytes) -> Credential | None:
    with suppress(BadInput):
        return verified_credential(certificate, authority)
    return None


_signed = lru_cache(MAX_MEMBERS)(is_signed_by)


class Crowd:
    def __init__(
        self,
        cohort: Ring,
        identity: Identity,
        objection: Callable[[Credential], str | None],
        now: Callable[[], float],
    ) -> None:
        """`now` is the network's time, and `objection` says why a certificate is no longer good."""
        self._state = state = cohort.state
        self._identity = identity
        self._objection = objection
        self._now = now
        self._exchange = LeaseExchange(state)
        self._leases: dict[bytes, Lease] = {}
        self._certificates: dict[bytes, bytes] = {}
        self._counted: tuple[View | None, int, float] = None, 0, -inf  # And until when that holds.
        self._given: tuple[bytes, int] = b"", 0  # The statement that the head has, and its end.
        self._alarm = Alarm()
        self.on_change: list[Callable[[], None]] = []  # Leases have come.
        state.on_change.append(self._view_changed)
        state.peers.handle(Leases, self._on_leases)

    def count(self) -> int | None:
        """Return how many members, this one included, have signed that they have a position."""
        view, now = self._state.view, trio.current_time()
        if view is None:
            return None
        if self._counted[0] is not view or now >= self._counted[2]:
            me, wall_time = self._state.me, self._now()
            others = (m for m in view.members if m.placed and m.id != me.id)
            count = me.placed + sum(self._has_lease(view, m, wall_time) for m in others)
            self._counted = view, count, now + 1.0
        return self._counted[1]

    def _has_lease(self, view: View, member: Member, now: float) -> bool:
        lease, certificate = self._leases.get(member.id), self._certificates.get(member.id)
        if not lease or not certificate or not now < lease.ends_at <= now + LEASE_S + CLOCK_SLACK_S:
            return False
        holder = _holder(certificate, self._identity.authority)
        if holder is None or holder.id != member.id or self._objection(holder):
            return False
        return _signed(holder, lease.signature, statement(view, member, lease.ends_at))

    async def run(self) -> None:
        async with trio.open_nursery() as nursery:
            nursery.start_soon(self._exchange.run)
            nursery.start_soon(self._keep_lease)

    async def _keep_lease(self) -> NoReturn:
        while True:
            view = self._state.view
            if view and self._state.current and self._due(view):
                await self._renew(view)
            else:
                await self._alarm.wait(CHECK_S)

    def _due(self, view: View) -> bool:
        text, ends_at = self._given
        fresh = RENEW_S < ends_at - self._now() < LEASE_S + CLOCK_SLACK_S / 2
        return not fresh or text != statement(view, self._state.me, ends_at)

    async def _renew(self, view: View) -> None:
        me, ends_at = self._state.me, max(0, round(self._now())) + LEASE_S
        text = statement(view, me, ends_at)
        lease = Lease(me.id, ends_at, self._identity.signing_key.sign(text))
        listed = {member.id for member in view.members}
        self._leases = {peer: kept for peer, kept in self._leases.items() if peer in listed}
        self._certificates = {p: kept for p, kept in self._certificates.items() if p in listed}
        request = RenewLease(view.start, view.end, lease, tuple(self._certificates))
        self._given = text, ends_at
        try:
            await self._state.peers.call(view.head, request, Ok)
        except CallFailed:
            self._given = b"", 0
            await self._alarm.wait(RETRY_S)

    def _view_changed(self, before: View | None) -> None:
        view = self._state.view
        self._counted = None, 0, -inf
        self._exchange.view_changed(before)
        if view is None or before is None or view.term != before.term:
            self._given = b"", 0  # The head may have forgotten the lease.
        if view and self._due(view):
            self._alarm.ring()

    def _on_leases(self, sender: Credential, message: Leases) -> None:
        view = self._state.view
        if view is None or view.head.id != sender.id:
            raise Declined("only this peer's cohort head may pass leases on")
        if len(self._leases) > 2 * MAX_MEMBERS:
            raise Declined("too many leases")
        for lease in message.leases:
            self._leases[lease.id] = lease
            if lease.certificate:
                self._certificates[lease.id] = lease.certificate
        self._counted = None, 0, -inf
        for callback in self.on_change:
            callback()
