"""Messages that find mistakes in how a device was set up."""

from typing import Annotated

from msgspec import Meta

from kdpnode.wire.codec import Message
from kdpnode.wire.links import Address, Key


class Instance(Message, frozen=True):
    """One run of a device's node, with its signature on its own token and the one it was shown.

    A call passes on what another link with the same id replied. The reply is the callee's own.
    """

    token: Key
    signature: Annotated[bytes, Meta(max_length=64)]


class DialAdvertised(Message, frozen=True):
    """Asks a peer to look for the sender at `address`. The reply is `DialledBack`."""

    address: Address
