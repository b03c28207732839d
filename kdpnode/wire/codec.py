"""Turn messages into frames and back. Nothing untyped gets past this module.

A frame is a four-byte big-endian length and then the msgpack array `[serial, name, fields]`.
A positive serial is a call, its negative the reply, and zero a notice that gets no reply.
"""

from functools import cache
from typing import Any, TypeVar

import msgspec

from kdpnode.wire.limits import MAX_NESTING
from kdpnode.wire.nesting import excess

LENGTH_BYTES = 4
# In a frame that this version would not have written. It bounds the time that the check takes.
MAX_UNFAMILIAR_VALUES = 1 << 16

T = TypeVar("T")


class ProtocolError(Exception):
    """A peer sent something that no correct peer sends."""


class Record(msgspec.Struct, frozen=True, array_like=True, gc=False):
    """Fields in order. A newer peer may append more, which are ignored."""


class Message(Record, frozen=True):
    """A record that travels by itself, under its class's name."""

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        MESSAGES[cls.__name__] = cls


MESSAGES: dict[str, type[Message]] = {}

pack = msgspec.msgpack.Encoder().encode


@cache
def _decoder(kind: type[T]) -> msgspec.msgpack.Decoder[T]:
    return msgspec.msgpack.Decoder(kind)


def unpack(data: bytes | memoryview | msgspec.Raw, kind: type[T]) -> T:
    try:
        return _decoder(kind).decode(data)  # type: ignore[arg-type, no-any-return]
    except (msgspec.DecodeError, RecursionError, UnicodeDecodeError) as error:
        raise ProtocolError(f"malformed {kind.__name__}") from error


class _Envelope(Record, frozen=True):
    serial: int
    name: str
    fields: msgspec.Raw


def encode_frame(serial: int, message: Message) -> bytes:
    body = pack((serial, type(message).__name__, message))
    return len(body).to_bytes(LENGTH_BYTES) + body


def decode_frame(body: bytes) -> tuple[int, Message | None]:
    """Read a frame without its length. The message is None if only a newer peer knows it."""
    message = None
    try:
        envelope = unpack(body, _Envelope)
        if kind := MESSAGES.get(envelope.name):
            message = unpack(envelope.fields, kind)
        return envelope.serial, message
    finally:
        # Our own types nest only so far. Any other frame may hide more in what was skipped.
        if message is None or pack((envelope.serial, envelope.name, message)) != body:
            _check_structure(body)


def _check_structure(body: bytes) -> None:
    if fault := excess(body, max_depth=MAX_NESTING, max_values=MAX_UNFAMILIAR_VALUES):
        raise ProtocolError(f"a frame {fault}")
