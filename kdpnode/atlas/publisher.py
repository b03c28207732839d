"""The serving end of subscriptions: push to each subscriber the manifests that it lacks."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field

import trio

from kdpnode.atlas.signatures import Signatures
from kdpnode.atlas.timing import AtlasTiming
from kdpnode.identity.certificates import Credential
from kdpnode.tasks import Alarm, Background
from kdpnode.transport.channel import CallFailed, Declined
from kdpnode.transport.peers import Peers
from kdpnode.wire.limits import FINGERPRINT_BYTES, MAX_OFFERED
from kdpnode.wire.links import Contact, Ok
from kdpnode.wire.tiles import Ended, Manifest, Offer, Renew, Report

OFFERS_AT_ONCE = 4  # To all subscribers together, so that few bytes queue before a ping.
MAX_PER_PEER = 1024


@dataclass(eq=False, kw_only=True)
class Subscriber:
    peer: bytes
    number: int
    wants: Callable[[Manifest], bool]
    report: Callable[[], Report]
    on_end: Callable[[], None]
    present: Callable[[Manifest], Manifest] = lambda manifest: manifest
    pending: dict[bytes, Manifest] = field(default_factory=dict)
    certified: set[bytes] = field(default_factory=set)  # Whose certificates it has been sent.
    told: Report | None = None
    alarm: Alarm = field(default_factory=Alarm)
    life: trio.CancelScope = field(default_factory=trio.CancelScope)

    def tell(self, manifests: Iterable[Manifest] = ()) -> None:
        """Queue those that it wants, and its report if that has changed."""
        self.pending.update((each.fingerprint, each) for each in manifests if self.wants(each))
        self.alarm.ring()


class Publisher:
    def __init__(
        self, peers: Peers, signatures: Signatures, timing: AtlasTiming, background: Background
    ) -> None:
        self._background = background
        self._peers = peers
        self._signatures = signatures
        self._timing = timing
        self._subscribers: dict[bytes, dict[int, Subscriber]] = {}
        self._offers = trio.Semaphore(OFFERS_AT_ONCE)
        peers.handle(Renew, self._on_renew)
        peers.on_lost.append(self._on_lost)

    def add(self, new: Subscriber, held: Iterable[Manifest], known: bytes) -> None:
        """Start with those of `held` that it lacks. It replaces one with the same number."""
        if old := self._subscribers.get(new.peer, {}).get(new.number):
            self._remove(old)
        theirs = self._subscribers.setdefault(new.peer, {})
        if len(theirs) >= MAX_PER_PEER:
            raise Declined("too many subscriptions")
        theirs[new.number] = new
        had = {known[at : at + FINGERPRINT_BYTES] for at in range(0, len(known), FINGERPRINT_BYTES)}
        new.tell(manifest for manifest in held if manifest.fingerprint not in had)
        self._extend(new)
        self._background.start_soon(self._serve, new)

    def end(self, subscriber: Subscriber) -> None:
        if self._remove(subscriber):
            self._background.start_soon(self._say_ended, subscriber)

    async def _say_ended(self, subscriber: Subscriber) -> None:
        with suppress(CallFailed):
            await self._call(subscriber.peer, Ended(subscriber.number))

    def _remove(self, subscriber: Subscriber) -> bool:
        theirs = self._subscribers.get(subscriber.peer, {})
        if theirs.get(subscriber.number) is not subscriber:
            return False
        del theirs[subscriber.number]
        if not theirs:
            del self._subscribers[subscriber.peer]
        subscriber.life.cancel()
        subscriber.on_end()
        return True

    def _extend(self, subscriber: Subscriber) -> None:
        subscriber.life.deadline = trio.current_time() + 2.5 * self._timing.heartbeat_s

    async def _serve(self, subscriber: Subscriber) -> None:
        with subscriber.life, suppress(CallFailed):
            while True:
                await subscriber.alarm.wait()
                while subscriber.pending or subscriber.report() != subscriber.told:
                    async with self._offers:
                        await self._call(subscriber.peer, self._next_offer(subscriber))
                await trio.sleep(self._timing.gather_s)
        self.end(subscriber)

    def _next_offer(self, subscriber: Subscriber) -> Offer:
        first = list(subscriber.pending)[:MAX_OFFERED]
        manifests = tuple(subscriber.present(subscriber.pending.pop(key)) for key in first)
        report = None
        if not subscriber.pending and (latest := subscriber.report()) != subscriber.told:
            report = subscriber.told = latest
        return Offer(
            subscriber.number, manifests, self._certificates(subscriber, manifests), report
        )

    def _certificates(self, to: Subscriber, manifests: Sequence[Manifest]) -> tuple[bytes, ...]:
        signers = [each.keeper for each in manifests]
        signers += [each.witness[0] for each in manifests if each.witness]
        known = filter(None, map(self._signatures.credential, dict.fromkeys(signers)))
        new = tuple(each.certificate for each in known if each.certificate not in to.certified)
        to.certified.update(new)
        return new

    async def _call(self, peer: bytes, message: Offer | Ended) -> None:
        """A subscriber is never dialled. If its link has gone, it subscribes again."""
        if self._peers.credential(peer) is None:
            raise Declined("its link has gone")
        await self._peers.call(Contact(peer, ""), message, Ok)

    def _on_renew(self, sender: Credential, request: Renew) -> None:
        subscriber = self._subscribers.get(sender.id, {}).get(request.number)
        if subscriber is None:
            raise Declined("there is no such subscription")
        self._extend(subscriber)

    def _on_lost(self, peer: bytes) -> None:
        for subscriber in list(self._subscribers.get(peer, {}).values()):
            self._remove(subscriber)
