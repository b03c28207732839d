"""The asking end of a subscription: find a server, stay subscribed, and check what it offers."""

from collections.abc import Iterable
from contextlib import suppress
from itertools import count, islice
from math import inf
from typing import NoReturn, Protocol

import trio

from kdpnode.atlas.signatures import Signatures
from kdpnode.atlas.timing import AtlasTiming
from kdpnode.identity.certificates import Credential
from kdpnode.tasks import Alarm, backoff
from kdpnode.transport.channel import CallFailed, Declined
from kdpnode.transport.peers import Peers
from kdpnode.wire.codec import Message
from kdpnode.wire.limits import MAX_KNOWN
from kdpnode.wire.links import Contact, Ok
from kdpnode.wire.tiles import Ended, Manifest, Offer, Renew, Report

RETRY_S = 0.05, 5.0  # The first wait, and the longest.


class Reader(Protocol):
    async def servers(self) -> list[Contact]:
        """Return whom to try, in order. It may raise `CallFailed`."""

    def request(self, number: int) -> Message: ...

    def take(self, manifests: list[Manifest], report: Report | None) -> None:
        """Given only genuine manifests, and nothing at all when the subscription fails."""


class Subscriptions:
    """All those of one node."""

    def __init__(self, peers: Peers, signatures: Signatures, timing: AtlasTiming) -> None:
        self.peers = peers
        self.timing = timing
        self.running: dict[int, Subscription] = {}
        self.numbers = count(1)
        self._signatures = signatures
        peers.handle(Offer, self._on_offer)
        peers.handle(Ended, lambda sender, ended: self._from(sender, ended.number).restart())
        peers.on_lost.append(self._check_on)
        peers.on_linked.append(lambda link: self._check_on(link.peer.id))

    def _from(self, sender: Credential, number: int) -> "Subscription":
        subscription = self.running.get(number)
        if not (subscription and subscription.server and subscription.server.id == sender.id):
            raise Declined("there is no such subscription")
        return subscription

    def _on_offer(self, sender: Credential, offer: Offer) -> None:
        subscription = self._from(sender, offer.number)
        for certificate in offer.certificates:
            self._signatures.learn(certificate)
        genuine = list(filter(self._signatures.is_genuine, offer.manifests))
        if offer.manifests:
            subscription.refusing = len(genuine) < len(offer.manifests)
        subscription.caught_up |= offer.report is not None
        subscription.reader.take(genuine, offer.report)

    def _check_on(self, peer: bytes) -> None:
        """A new link, like a lost one, may mean that the server has restarted."""
        for subscription in self.running.values():
            if subscription.server and subscription.server.id == peer:
                subscription.alarm.ring()


class Subscription:
    def __init__(self, subscriptions: Subscriptions, reader: Reader) -> None:
        self.reader = reader
        self.server: Contact | None = None
        self.caught_up = False  # The server has offered all that it had.
        self.failing_since = inf  # Since when no server has taken it.
        self.refusing = False  # Its last offer had manifests that are not genuine.
        self.alarm = Alarm()
        self._all = subscriptions
        self._number = next(subscriptions.numbers)
        self._outdated = False

    @property
    def is_live(self) -> bool:
        return self.failing_since == inf

    def restart(self) -> None:
        """Subscribe anew, because the request or the server has changed."""
        self._outdated = True
        self.alarm.ring()

    async def run(self) -> NoReturn:
        self._all.running[self._number] = self
        try:
            delays = backoff(*RETRY_S)
            while True:
                self._outdated = False
                if await self._subscribe():
                    delays, began_at = backoff(*RETRY_S), trio.current_time()
                    await self._stay()
                    await trio.sleep_until(began_at + self._all.timing.gather_s)
                else:
                    self.reader.take([], None)
                    await self.alarm.wait(next(delays))
        finally:
            del self._all.running[self._number]

    async def _subscribe(self) -> bool:
        with suppress(CallFailed):
            for self.server in await self.reader.servers():  # noqa: B020
                self.caught_up = False
                with suppress(CallFailed):
                    await self._all.peers.call(self.server, self.reader.request(self._number), Ok)
                    self.failing_since = inf
                    return True
        self.server, self.failing_since = None, min(self.failing_since, trio.current_time())
        return False

    async def _stay(self) -> None:
        assert self.server
        with suppress(CallFailed):
            while not self._outdated:
                rung = await self.alarm.wait(self._all.timing.heartbeat_s)
                if self.refusing and not rung:  # A clock may have been put right.
                    self.refusing, self._outdated = False, True
                if not self._outdated:
                    await self._all.peers.call(self.server, Renew(self._number), Ok)


def fingerprints(manifests: Iterable[Manifest]) -> bytes:
    return b"".join(manifest.fingerprint for manifest in islice(manifests, MAX_KNOWN))
