"""A node's side of the simulated network: its transport and its streams."""

from collections import deque
from collections.abc import Callable

import trio

from kdpnode.identity.certificates import Credential
from kdpnode.sim.network import SEGMENT_S, Network, Piece
from kdpnode.transport.channel import Channel, Unreachable
from kdpnode.transport.peers import Peers
from kdpnode.wire.codec import ProtocolError
from kdpnode.wire.links import Contact

SEND_BUFFER_BYTES = 64 << 10  # What the kernel still sends after a close.


class End:
    """One end of a stream: a `Channel`."""

    other: "End"

    def __init__(self, owner: "Host", peer: Credential, via: "Host | None" = None) -> None:
        self.peer = peer
        self._via = via  # The forwarder that splices the stream.
        self.host: str | None = None
        self.address = owner.address
        self.inbox: deque[Piece] = deque()
        self.unsent_bytes = 0
        self.last_due_at = 0.0
        self._owner = owner
        self._outbox: deque[bytes | None] = deque()
        self._offset = 0  # How much of the first frame in the outbox has left.
        self._carried_at = 0.0
        self._deliver: Callable[[bytes], None] | None = None
        self._ended = trio.Event()
        self._fault: ProtocolError | None = None
        self._closed = False
        self._lingering_bytes = SEND_BUFFER_BYTES
        owner.ends[self] = None

    def send(self, data: bytes) -> None:
        if not self._closed:
            for tap in self._owner.network.taps:
                tap(self.address, self.other.address, data)
            self.unsent_bytes += len(data)
            self._queue(data)

    def _queue(self, frame: bytes | None) -> None:
        self._outbox.append(frame)
        if len(self._outbox) == 1:
            self._transmit()

    def _transmit(self) -> None:
        network, outbox = self._owner.network, self._outbox
        while outbox and not self._owner.silent:
            # The next segment is queued just before the last has left, so the link never idles.
            if (ready_at := self._carried_at - SEGMENT_S / 2) > trio.current_time():
                network.call_at(ready_at, self._transmit)
                return
            if (frame := outbox[0]) is None:
                network.post(self.other, None)
                break
            start, most = self._offset, network.segment_bytes(self.address, self.other.address)
            stop = int(min(len(frame), start + most))
            done = stop == len(frame)
            self._carried_at = network.post(
                self.other, (frame[start:stop], frame if done else None)
            )
            self.unsent_bytes -= stop - start
            self._offset = 0 if done else stop
            if done:
                outbox.popleft()
            if self._closed:
                self._lingering_bytes -= stop - start
                if self._lingering_bytes <= 0:
                    outbox.appendleft(None)
        outbox.clear()

    def reachable(self) -> bool:
        """Whether what the other end sends gets here now."""
        passes, via = self._owner.network.passes, self._via
        if via is None:
            return passes(self.other.address, self.address)
        hops = (self.other.address, via.address), (via.address, self.address)
        return via.peers is not None and all(passes(*hop) for hop in hops)

    def take_in(self) -> None:
        if self._owner.silent:
            return
        if self._closed and any(self.inbox):
            self._owner.network.post(self.other, None)  # TCP's reset.
            self.inbox.clear()
        while self.inbox and self._deliver and not self._ended.is_set():
            if (piece := self.inbox.popleft()) is None:
                self._ended.set()
                return
            data, frame = piece
            if frame:
                for tap in self._owner.network.arrival_taps:
                    tap(self.other.address, self.address, frame)
            try:
                self._deliver(data)
            except ProtocolError as error:
                self._fault = error
                self._ended.set()

    async def pump(self, deliver: Callable[[bytes], None]) -> str:
        self._deliver = deliver
        self.take_in()
        await self._ended.wait()
        if self._fault:
            raise self._fault
        return "it closed the connection"

    def close(self) -> None:
        if not self._closed:
            self._closed = True
            self._ended.set()
            del self._owner.ends[self]
            self._queue(None)


class Host:
    """One run of one node on the network: a `Transport`."""

    def __init__(
        self, network: Network, hosts: dict[str, "Host"], address: str, credential: Credential
    ) -> None:
        self._hosts = hosts  # The latest at each address.
        self.network = network
        self.address = address
        self.credential = credential
        self.ends: dict[End, None] = {}
        self.peers: Peers | None = None
        self.silent = False

    async def run(self, peers: Peers, *, task_status: trio.TaskStatus[None]) -> None:
        self.peers = peers
        self._hosts[self.address] = self
        peers.move_to(Contact(self.credential.id, self.address))
        task_status.started()

    def stop(self, *, silent: bool = False) -> None:
        """Close every stream, as the kernel does for a killed process; or just fall silent."""
        self.peers, self.silent = None, silent
        for end in list(self.ends):
            end.close()

    def reboot(self) -> None:
        """Answer the old streams' frames with resets."""
        self.silent = False

    async def dial(self, contact: Contact) -> Channel:
        there, via = await self._reach(contact), None
        if contact.forwarder:
            via, there = there, await self._splice(there, contact.id)
        if there.peers is None or self.peers is None:
            raise Unreachable("nothing listens there")
        ours, theirs = End(self, there.credential, via), End(there, self.credential, via)
        ours.other, theirs.other = theirs, ours
        there.peers.adopt(theirs)
        return ours

    async def _splice(self, via: "Host", target: bytes) -> "Host":
        """A forwarder splices streams only to linked peers. If it dies, the streams stall."""
        link = via.peers and via.peers.link(target)
        if not link or not isinstance(link.channel, End):
            raise Unreachable("that peer is not linked to this forwarder")
        return await via._reach(Contact(target, link.channel.other.address))

    async def _reach(self, contact: Contact) -> "Host":
        network = self.network
        while True:
            round_trips_s = (2 * network.latency_s(self.address, contact.address) for _ in range(2))
            await trio.sleep(sum(round_trips_s))
            there = self._hosts.get(contact.address)
            routes = (self.address, contact.address), (contact.address, self.address)
            if all(network.passes(*route) for route in routes) and not (there and there.silent):
                break
            await trio.sleep(1.0)  # TCP sends its SYN again.
        if there is None or there.peers is None:
            raise Unreachable("nothing listens there")
        return there
