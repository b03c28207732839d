"""Messages about links themselves: liveness, charters, addresses and forwarding."""

from typing import Annotated, TypeAlias

from msgspec import Meta

from kdpnode.wire.codec import Message, Record
from kdpnode.wire.limits import KEY_BYTES, MAX_COUNT, SPARE_FORWARDERS

Key: TypeAlias = Annotated[bytes, Meta(min_length=KEY_BYTES, max_length=KEY_BYTES)]
Address: TypeAlias = Annotated[str, Meta(max_length=260)]
Text: TypeAlias = Annotated[str, Meta(max_length=1000)]
Count: TypeAlias = Annotated[int, Meta(ge=0, le=MAX_COUNT)]
Time: TypeAlias = Annotated[float, Meta(ge=0, le=1e11)]  # Seconds since 1970.

ANYONE = bytes(KEY_BYTES)  # The id of a contact that is known only by its address.


class Contact(Record, frozen=True):
    """How to reach a peer. With a `forwarder`, the address is the forwarder's."""

    id: Key
    address: Address
    forwarder: Key | None = None


class Ok(Message, frozen=True):
    pass


class Refused(Message, frozen=True):
    reason: Text


class Heartbeat(Message, frozen=True):
    """Asks for any sign of life."""


class Closing(Message, frozen=True):
    """The last frame on a link."""

    reason: Text


class Greeting(Message, frozen=True):
    """The first frame on a link. If the digests differ, each end sends its charters."""

    protocol_version: Count
    charter_version: Count
    time: Time  # By the sender's own clock.
    charter_digest: Annotated[bytes, Meta(max_length=16)] = b""


class ClockSet(Message, frozen=True):
    """The sender's clock has been set since its `Greeting`."""

    time: Time


class Hello(Message, frozen=True):
    """Protocol 1's first frame. Such a peer skips a `Greeting`, and so hears why it is refused."""


class NewCharter(Message, frozen=True):
    signed: bytes


class DialBack(Message, frozen=True):
    """Asks a peer to dial the sender's host at `port`. `dialled` is where it was found."""

    port: Annotated[int, Meta(ge=1, le=65535)]
    dialled: Address


class DialledBack(Message, frozen=True):
    address: Address
    reached: bool


class FindForwarders(Message, frozen=True):
    """Asks the sender's forwarder who else could be one, now and whenever that changes."""


class Forwarders(Message, frozen=True):
    contacts: Annotated[tuple[Contact, ...], Meta(max_length=SPARE_FORWARDERS)]


class Splice(Message, frozen=True):
    """Asks a forwarder for a stream to `target`."""

    target: Key


class Ticket(Message, frozen=True):
    """Goes to both ends of a splice, which each show it on a new connection."""

    token: Key
    address: Address = ""  # The forwarder's.
