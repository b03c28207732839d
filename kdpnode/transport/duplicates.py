"""Notice that a home was copied, so that two devices run with one identity.

Each run of a node has a random token. A peer that has two links with one id carries each end's
token to the other, which signs both. A node that is shown its own key's signature on its token and
another knows that a second run is alive. No other member can fake that, and no restart causes it.
"""

import logging
import secrets
import time
from contextlib import suppress
from math import inf

import trio
from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from kdpnode.identity.certificates import Credential
from kdpnode.transport.channel import Unreachable
from kdpnode.transport.link import Link
from kdpnode.transport.peers import Peers
from kdpnode.wire.checks import Instance
from kdpnode.wire.limits import KEY_BYTES

log = logging.getLogger(__name__)

PAUSE_S = 120.0  # The later run leaves the network for this long, then tries again.
WARNING_S = PAUSE_S + 60.0  # Long enough to be renewed by that next try.

_CONTEXT = b"kdpnode instance 1\0"
_REMEDY = (
    "Stop one of the two. To use both, give one its own invite and a new home. "
    "If you made no copy, have the network's owner revoke this device."
)


class DuplicateCheck:
    def __init__(self, peers: Peers, key: Ed25519PrivateKey, nursery: trio.Nursery) -> None:
        self._peers = peers
        self._key = key
        self._nursery = nursery
        # The time comes first, so that the run that started later has the greater token.
        self._token = max(0, time.time_ns()).to_bytes(8) + secrets.token_bytes(KEY_BYTES - 8)
        self._warning = ""
        self._warn_until = -inf
        peers.handle(Instance, self._on_instance)
        peers.on_linked.append(self._on_linked)

    def warning(self) -> str | None:
        return self._warning if trio.current_time() < self._warn_until else None

    def _on_linked(self, new: Link) -> None:
        for old in self._peers.links_with(new.peer.id):
            if old is not new:
                self._nursery.start_soon(_compare, new, old)

    def _on_instance(self, sender: Credential, other: Instance) -> Instance:
        if other.token != self._token:
            with suppress(InvalidSignature):
                self._key.public_key().verify(other.signature, _CONTEXT + other.token + self._token)
                self._found(later=self._token > other.token)
        return Instance(self._token, self._key.sign(_CONTEXT + self._token + other.token))

    def _found(self, *, later: bool) -> None:
        outcome = (
            "This one started later, so it stays out of the network and gets no new tiles."
            if later
            else "The other started later, and disturbs this one's place in the network."
        )
        warning = f"Another device is running with a copy of this home. {outcome} {_REMEDY}"
        if warning != self.warning():
            log.error("%s", warning)
        self._warning, self._warn_until = warning, trio.current_time() + WARNING_S
        if later:
            self._nursery.start_soon(self._pause)  # After the reply, which the other one needs.

    async def _pause(self) -> None:
        self._peers.pause(PAUSE_S, "another device is running with a copy of this home")


async def _compare(new: Link, old: Link) -> None:
    shown = Instance(bytes(KEY_BYTES), b"")
    with suppress(Unreachable):
        for link in (new, old, new, old):
            reply = await link.call(shown)
            if not isinstance(reply, Instance) or reply.token == shown.token:
                return
            shown = reply
