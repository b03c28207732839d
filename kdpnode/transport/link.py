"""Frames and calls on one channel, with a heartbeat to tell a slow peer from a silent one."""

from collections.abc import Callable

import trio

from kdpnode.tasks import RateLimit
from kdpnode.transport import limits
from kdpnode.transport.channel import Channel, Unreachable
from kdpnode.wire.codec import LENGTH_BYTES, Message, ProtocolError, decode_frame, encode_frame
from kdpnode.wire.limits import MAX_FRAME_BYTES, MAX_REPLY_FRAME_BYTES
from kdpnode.wire.links import Closing, Greeting, Heartbeat, Ok, Refused


class _Call:
    __slots__ = ("done", "reply")

    def __init__(self) -> None:
        self.done = trio.Event()
        self.reply: Message | None = None


class Link:
    def __init__(
        self,
        channel: Channel,
        dispatch: Callable[["Link", int, Message], None],
        counters: dict[str, int],
    ) -> None:
        self.channel = channel
        self.peer = channel.peer
        self.closed: str | None = None  # Why, once it is.
        self.violation: str | None = None  # How the peer broke the protocol, if it did.
        self._greeted = False
        self.serving = 0  # The peer's requests in flight.
        self.used_at = trio.current_time()
        self._dispatch = dispatch
        self._counters = counters
        self._calls: dict[int, _Call] = {}
        self._serial = 0
        self._arrivals = 0
        self._unread = bytearray()
        self._rate = RateLimit(limits.REQUESTS_PER_S, limits.REQUEST_BURST)

    @property
    def busy(self) -> bool:
        return bool(self._calls or self.serving)

    async def run(self) -> None:
        try:
            self._end(await self.channel.pump(self._receive))
        except ProtocolError as error:
            self.violation = str(error)
            self.close(self.violation)
        finally:
            self.close("the node is stopping")

    def send(self, serial: int, message: Message) -> None:
        if self.closed is None:
            frame = encode_frame(serial, message)
            self._counters["messages_sent_total"] += 1
            self._counters["bytes_sent_total"] += len(frame)
            self.channel.send(frame)

    async def call(self, request: Message) -> Message:
        """Return the reply. Silence closes the link, and no call outlasts `CALL_S`."""
        self._serial += 1
        serial, call = self._serial, _Call()
        self._calls[serial] = call
        self.used_at = trio.current_time()
        deadline = self.used_at + limits.CALL_S
        self.send(serial, request)
        try:
            # Counting rounds, not seconds, keeps a process that was itself frozen from blaming
            # its peers the moment it wakes.
            quiet_rounds = 0
            while self.closed is None:
                arrivals = self._arrivals
                with trio.move_on_after(limits.QUIET_S):
                    await call.done.wait()
                if call.done.is_set():
                    break
                quiet_rounds = quiet_rounds + 1 if arrivals == self._arrivals else 0
                if quiet_rounds == 2:
                    self.close("it went silent")
                elif trio.current_time() > deadline:
                    return Refused("it did not reply in time")
                else:
                    self._serial += 1
                    self.send(self._serial, Heartbeat())
        finally:
            del self._calls[serial]
        if call.reply is None:
            raise Unreachable(self.closed)
        return call.reply

    def close(self, reason: str) -> None:
        """Tell the peer why, and fail the calls that await it."""
        self.send(0, Closing(reason))
        self._end(reason)

    def _end(self, reason: str) -> None:
        if self.closed is None:
            self.closed = reason
            self.channel.close()
            for call in self._calls.values():
                call.done.set()

    def _receive(self, data: bytes) -> None:
        self._arrivals += 1
        self._counters["bytes_received_total"] += len(data)
        self.used_at = trio.current_time()
        unread = self._unread
        unread += data
        while len(unread) >= LENGTH_BYTES and self.closed is None:
            size = int.from_bytes(unread[:LENGTH_BYTES])
            if size > (MAX_REPLY_FRAME_BYTES if self._serial else MAX_FRAME_BYTES):
                raise ProtocolError("a frame is too long")
            end = LENGTH_BYTES + size
            if len(unread) < end:
                return
            body = bytes(memoryview(unread)[LENGTH_BYTES:end])
            del unread[:end]
            serial, message = decode_frame(body)
            if serial < 0:
                self._take_reply(-serial, message)
            elif size > MAX_FRAME_BYTES:
                raise ProtocolError("a frame is too long")
            else:
                self._take_request(serial, message)

    def _take_reply(self, serial: int, reply: Message | None) -> None:
        if call := self._calls.get(serial):
            call.reply = Refused("its reply is unknown here") if reply is None else reply
            call.done.set()
        else:  # To a heartbeat, or to a call that was given up.
            self._count_unasked()

    def _take_request(self, serial: int, request: Message | None) -> None:
        self._count_unasked()
        if isinstance(request, Closing):
            self._end(f"it closed the link: {request.reason!r}")
        elif isinstance(request, Heartbeat):
            self.reply(serial, Ok())
        elif isinstance(request, Greeting) and self._greeted:
            raise ProtocolError("a second Greeting")
        elif request is None:
            self.reply(serial, Refused("unknown message"))
        else:
            self._greeted |= isinstance(request, Greeting)
            self._dispatch(self, serial, request)

    def _count_unasked(self) -> None:
        if not self._rate.allows(self.used_at):
            raise ProtocolError("too many frames a second")

    def reply(self, serial: int, message: Message) -> None:
        if serial:
            congested = self.channel.unsent_bytes > limits.CONGESTED_BYTES
            self.send(-serial, Refused("the link is congested") if congested else message)
