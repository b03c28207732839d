"""Check that the address given with `--advertise` leads to this node."""

import logging
from contextlib import suppress
from typing import NoReturn

import trio

from kdpnode.address import is_local, is_local_host
from kdpnode.identity.certificates import Credential
from kdpnode.tasks import backoff
from kdpnode.transport import limits
from kdpnode.transport.channel import Declined, Unreachable
from kdpnode.transport.link import Link
from kdpnode.transport.peers import Peers, Transport
from kdpnode.transport.reachability import DIAL_BACK_S, RECHECK_S, dial_back
from kdpnode.wire.checks import DialAdvertised
from kdpnode.wire.links import Contact, DialledBack

log = logging.getLogger(__name__)

FIRST_CHECK_S = 0.5


class AdvertisedCheck:
    """Every node answers its peers' checks. One that advertises an address also calls `run`."""

    def __init__(self, peers: Peers, transport: Transport) -> None:
        self._peers = peers
        self._transport = transport
        self._checking: set[bytes] = set()
        self.warning: str | None = None
        peers.handle(DialAdvertised, self._on_request)

    async def run(self, address: str) -> NoReturn:
        for delay_s in backoff(FIRST_CHECK_S, RECHECK_S):
            await trio.sleep(delay_s)
            # A busy node can miss one dial.
            fault = await self._fault(address) and await self._fault(address)
            warning = fault and (
                f"{fault} Check the address, its port forwarding and the firewall, "
                "or let the node find its address: kdp run --unset advertise"
            )
            if warning and warning != self.warning:
                log.warning("%s", warning)
            self.warning = warning
        raise AssertionError

    async def _fault(self, address: str) -> str | None:
        if link := self._witness():
            with suppress(Unreachable):
                reply = await link.call(DialAdvertised(address))
                if isinstance(reply, DialledBack):
                    failed = f"A peer could not reach this node at --advertise {address}."
                    return None if reply.reached else failed
        with trio.move_on_after(limits.DIAL_S), suppress(Unreachable):
            channel = await self._transport.dial(Contact(self._peers.me.id, address))
            channel.close()
            if channel.peer.id == self._peers.me.id:
                return None
        return (
            f"This node cannot reach itself at --advertise {address}, though some routers "
            "forbid that from inside, and no peer has tried yet."
        )

    def _witness(self) -> Link | None:
        """Prefer a peer beyond the LAN, which sees the address as most others do."""
        direct = {link: host for link in self._peers.links() if (host := link.channel.host)}
        return min(direct, key=lambda link: is_local_host(direct[link]), default=None)

    async def _on_request(self, sender: Credential, request: DialAdvertised) -> DialledBack:
        link = self._peers.link(sender.id)
        if link is None or link.channel.host is None or sender.id in self._checking:
            raise Declined("a check needs a link with no forwarder, and goes one at a time")
        # A far member must not probe this device's LAN, nor learn from how soon a dial fails.
        allowed = is_local_host(link.channel.host) or not is_local(request.address)
        failure_at = trio.current_time() + DIAL_BACK_S
        self._checking.add(sender.id)
        try:
            contact = Contact(sender.id, request.address)
            if allowed and await dial_back(self._peers, self._transport, contact):
                return DialledBack(request.address, True)
            await trio.sleep_until(failure_at)
        finally:
            self._checking.discard(sender.id)
        return DialledBack(request.address, False)
