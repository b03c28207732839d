"""Call other peers by id, and route what they send to its handler."""

import inspect
import logging
from collections import Counter
from collections.abc import Awaitable, Callable, Iterable
from contextlib import suppress
from math import inf
from typing import Any, NoReturn, Protocol, TypeAlias, TypeVar

import trio

from kdpnode.identity.certificates import Credential
from kdpnode.transport import limits
from kdpnode.transport.book import AddressBook
from kdpnode.transport.channel import Channel, Declined, Unreachable
from kdpnode.transport.clock import NetworkClock
from kdpnode.transport.link import Link
from kdpnode.wire.codec import Message, ProtocolError
from kdpnode.wire.links import ANYONE, ClockSet, Contact, Ok, Refused

log = logging.getLogger(__name__)

M = TypeVar("M", bound=Message)

# Returns the reply, or None for `Ok`, or raises `Declined`. A plain function runs as the frame
# arrives, so such handlers see a peer's messages in order.
Handler = Callable[[Credential, M], Message | Awaitable[Message | None] | None]
_Route: TypeAlias = tuple[Callable[[Credential, Any], Any], bool]  # A handler, and if it waits.


class Transport(Protocol):
    """The one interface between a node and its network, real or simulated."""

    async def run(self, peers: "Peers", *, task_status: trio.TaskStatus[None]) -> None:
        """Hand incoming channels to `peers`, and tell it where it can be reached."""

    async def dial(self, contact: Contact) -> Channel:
        """Open a channel, or raise `Unreachable`."""


class _Dial:
    def __init__(self) -> None:
        self.done = trio.Event()
        self.link: Link | None = None
        self.error = "the node is stopping"


class Peers:
    def __init__(
        self,
        me: Credential,
        transport: Transport,
        book: AddressBook,
        objection: Callable[[Credential], str | None],
        clock: NetworkClock,
    ) -> None:
        """`objection` says why a peer is no longer welcome, if it is not."""
        self.me = me
        self.contact = Contact(me.id, "")
        self.book = book
        self.clock = clock
        self.now = clock.now
        self.counters: Counter[str] = Counter()
        self.last_error: str | None = None
        self.on_linked: list[Callable[[Link], None]] = []
        self.on_lost: list[Callable[[bytes], None]] = []
        self.on_moved: list[Callable[[], None]] = []
        self._transport = transport
        self._objection = objection
        self._links: dict[bytes, list[Link]] = {}  # Newest last.
        self._link_count = 0
        self._running = False
        self._paused_until, self._pause_reason = -inf, ""
        self._dials: dict[Contact, _Dial] = {}
        self._seed_ids: dict[Contact, bytes] = {}
        self._handlers: dict[tuple[type, str | None], _Route] = {}
        self.handle(ClockSet, lambda peer, told: clock.hear(peer.id, told.time, was_set=True))

    async def run(self, *, task_status: trio.TaskStatus[None]) -> NoReturn:
        async with trio.open_nursery() as self._nursery:
            self._running = True
            try:
                await self._nursery.start(self._transport.run, self)
                task_status.started()
                while True:
                    await trio.sleep(limits.SWEEP_S)
                    self.sweep()
                    if self.clock.review(self._links):
                        for link in self.links():
                            link.send(0, ClockSet(self.clock.reading()))
            finally:
                self._running = False
        raise AssertionError

    def handle(self, kind: type[M], handler: Handler[M], ring: str | None = None) -> None:
        self._handlers[kind, ring] = handler, inspect.iscoroutinefunction(handler)

    def move_to(self, contact: Contact) -> None:
        if contact != self.contact:
            self.contact = contact
            for callback in self.on_moved:
                callback()

    def links(self) -> list[Link]:
        return [link for links in self._links.values() for link in links if link.closed is None]

    def links_with(self, peer: bytes) -> list[Link]:
        return [link for link in self._links.get(peer, ()) if link.closed is None]

    def pause(self, duration_s: float, reason: str) -> None:
        """Close every link, and open or accept none for a while."""
        self._paused_until, self._pause_reason = trio.current_time() + duration_s, reason
        self.last_error = reason
        for link in self.links():
            link.close(reason)

    def link(self, peer: bytes) -> Link | None:
        """Return the newest link: a peer that comes back replaces one that only looks alive."""
        for link in reversed(self._links.get(peer, ())):
            if link.closed is None:
                return link
        return None

    def credential(self, peer: bytes) -> Credential | None:
        """Return what a linked peer's certificate says, without contacting it."""
        if peer == self.me.id:
            return self.me
        link = self.link(peer)
        return link.peer if link else None

    def likeliest_first(self, contacts: Iterable[Contact]) -> list[Contact]:
        """Drop this node and repeats, and put those that failed lately last."""
        others = dict.fromkeys(c for c in contacts if c.id != self.me.id)
        return sorted(others, key=lambda c: c in self.book.suspected and not self.link(c.id))

    async def call(self, contact: Contact, request: Message, expected: type[M]) -> M:
        """Return the reply, or raise `CallFailed`."""
        if contact.id == self.me.id:
            reply = await self._answer(self.me, request)
        else:
            link = self.link(contact.id) or await self.connect(contact)
            try:
                reply = await link.call(request)
            except Unreachable as error:
                self._failed(contact, str(error))
                raise
        if isinstance(reply, Refused):
            raise Declined(repr(reply.reason)[1:-1][:500])  # It may end up in a log.
        if not isinstance(reply, expected):
            raise Declined(f"it replied with {type(reply).__name__}")
        return reply

    def notify(self, contact: Contact, notice: Message) -> None:
        """Send `notice` if the peer can be reached: at once, if there is a link."""
        if link := self.link(contact.id):
            link.send(0, notice)
        elif contact.id != self.me.id and self._running:
            self._nursery.start_soon(self._dial_and_notify, contact, notice)

    def notify_if_linked(self, peer: bytes, notice: Message) -> None:
        if link := self.link(peer):
            link.send(0, notice)

    async def _dial_and_notify(self, contact: Contact, notice: Message) -> None:
        with suppress(Unreachable):
            (await self.connect(contact)).send(0, notice)

    async def connect(self, contact: Contact) -> Link:
        # A node that is being stopped must not take its peers for dead, and act on that.
        await trio.lowlevel.checkpoint_if_cancelled()
        if link := self.link(self._seed_ids.get(contact, contact.id)):
            return link
        if trio.current_time() < self._paused_until:
            raise Unreachable(self._pause_reason)
        dial = self._dials.get(contact)
        if dial is None:
            if len(self._dials) >= limits.MAX_DIALS or not self._running:
                raise Unreachable("this node can dial no more peers now")
            dial = self._dials[contact] = _Dial()
            self._nursery.start_soon(self._dial, contact, dial)
        await dial.done.wait()
        # The peer may have dialled us meanwhile.
        if link := dial.link or self.link(contact.id):
            return link
        raise Unreachable(dial.error)

    async def _dial(self, contact: Contact, dial: _Dial) -> None:
        try:
            with trio.fail_after(limits.DIAL_S):
                channel = await self._transport.dial(contact)
            if contact.id not in (ANYONE, channel.peer.id):
                channel.close()
                raise Unreachable("another peer has that address now")
            if channel.peer.id == self.me.id:
                self.book.drop_seed(contact)
            elif contact in self.book.seeds:
                self._seed_ids[contact] = channel.peer.id
            dial.link = self.adopt(channel)
        except (Unreachable, trio.TooSlowError) as error:
            dial.error = str(error) or "it did not answer"
            self._failed(contact, dial.error)
        finally:
            del self._dials[contact]
            dial.done.set()

    def _failed(self, contact: Contact, reason: str) -> None:
        self.last_error = f"{contact.address!r}: {reason}"
        self.book.suspect(contact)

    def adopt(self, channel: Channel) -> Link:
        """Start serving a channel. The link comes back closed if the peer is refused."""
        link = Link(channel, self._dispatch, self.counters)
        peer = channel.peer
        if not self._running:
            link.close("the node is stopping")
        elif trio.current_time() < self._paused_until:
            link.close(self._pause_reason)
        elif peer.id == self.me.id:
            link.close("that is this node's own identity")
        elif objection := self._objection(peer):
            self.last_error = objection
            link.close(objection)
        elif self._link_count >= limits.MAX_LINKS and not self._close_idlest():
            link.close("too many links")
        else:
            links = self._links.setdefault(peer.id, [])
            links.append(link)
            self._link_count += 1
            for old in links[: -limits.MAX_LINKS_PER_PEER]:
                old.close("a newer link replaces this one")
            self.counters["links_opened_total"] += 1
            self._nursery.start_soon(self._serve, link)
            for callback in self.on_linked:
                callback(link)
        return link

    def _close_idlest(self) -> bool:
        idle = [link for link in self.links() if not link.busy]
        if idle:
            min(idle, key=lambda link: link.used_at).close("too many links")
        return bool(idle)

    async def _serve(self, link: Link) -> None:
        await link.run()
        peer = link.peer.id
        if link.violation:
            self.last_error = f"{peer.hex()[:8]}: {link.violation}"
        self._links[peer].remove(link)
        self._link_count -= 1
        log.debug("link with %s closed: %s", peer.hex(), link.closed)
        if not self._links[peer]:
            del self._links[peer]
        if self.link(peer) is None:
            for callback in self.on_lost:
                callback(peer)

    def sweep(self) -> None:
        """Close idle links, and those whose peer has expired or been revoked since they opened."""
        now = trio.current_time()
        for link in self.links():
            if objection := self._objection(link.peer):
                log.warning("closing the link with %s: %s", link.peer.id.hex(), objection)
                link.close(objection)
            elif now - link.used_at > limits.IDLE_S and not link.busy:
                link.close("idle")

    def _dispatch(self, link: Link, serial: int, request: Message) -> None:
        handler, waits = self._handler_of(request)
        if not waits:
            try:
                reply = handler(link.peer, request)
            except Declined as error:
                reply = Refused(str(error))
            link.reply(serial, Ok() if reply is None else reply)
        elif link.serving >= limits.MAX_SERVING:
            link.reply(serial, Refused("too many requests in flight"))
        else:
            link.serving += 1
            self._nursery.start_soon(self._reply_later, link, serial, request)

    async def _reply_later(self, link: Link, serial: int, request: Message) -> None:
        try:
            link.reply(serial, await self._answer(link.peer, request))
        except ProtocolError as error:
            link.close(str(error))
        finally:
            link.serving -= 1

    async def _answer(self, sender: Credential, request: Message) -> Message:
        handler, waits = self._handler_of(request)
        try:
            reply = await handler(sender, request) if waits else handler(sender, request)
        except Declined as error:
            return Refused(str(error))
        return Ok() if reply is None else reply

    def _handler_of(self, request: Message) -> _Route:
        return self._handlers.get((type(request), getattr(request, "ring", None)), _UNHANDLED)


_UNHANDLED: _Route = (lambda *_: Refused("unknown message"), False)
