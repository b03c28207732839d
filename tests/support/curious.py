"""A member that sends every message of the protocol to every peer, to see what it gets back.

Messages are built from their types, so a new one is sent too. Every address and port in them is
the member's own, so that no peer is made to dial anything else.
"""

from contextlib import suppress
from functools import cache

import trio
from msgspec import inspect

from kdpnode.geometry.sphere import Point
from kdpnode.overlay.keys import ZERO
from kdpnode.transport.channel import CallFailed
from kdpnode.wire import codec
from kdpnode.wire.codec import ProtocolError, pack, unpack
from kdpnode.wire.links import Contact
from kdpnode.wire.rings import Member, View

MESSAGES = [kind for kind in codec.MESSAGES.values() if kind.__module__.startswith("kdpnode.wire")]
WAIT_S = 2  # For a reply that does not come at once.

type_info = cache(inspect.type_info)


class Curious:
    def __init__(self, node, random):
        self._node, self._random = node, random
        self.sent = set()

    async def ask_everything(self, peer, variants):
        """Send `peer` each kind of message `variants` times, and wait for each reply."""
        for kind in MESSAGES:
            for variant in range(variants):
                self._ring = self._node.rings[variant % len(self._node.rings)].state
                self._peer = peer
                if message := self._invent(kind):
                    self.sent.add(kind)
                    with trio.move_on_after(WAIT_S), suppress(CallFailed):
                        await self._node.peers.call(peer, message, object)

    def _invent(self, kind):
        for _ in range(50):
            with suppress(ProtocolError, ValueError):
                return unpack(pack(self._value(type_info(kind))), kind)
        return None

    def _value(self, info, name=""):
        choice, state, node = self._random.choice, self._ring, self._node
        view = state.view
        match info:
            case _ if name == "ring":
                return state.name
            case _ if name == "port":
                return int(state.me.contact.address.rpartition(":")[2])
            case _ if name == "provider":
                return node.charter().providers[0].name
            case inspect.StructType() if info.cls in (Contact, Member, Point):
                own = {Contact: state.me.contact, Member: state.me, Point: node.tracker.anchor}
                return own[info.cls]
            case inspect.StructType() if info.cls is View and view:
                return view
            case inspect.StructType():
                return info.cls(*(self._value(field.type, field.name) for field in info.fields))
            case inspect.UnionType():
                return self._value(choice(info.types), name)
            case inspect.LiteralType():
                return choice(info.values)
            case inspect.NoneType():
                return None
            case inspect.BoolType():
                return self._random.random() < 0.8
            case inspect.IntType():
                return choice([0, 1, 2, 1000, view.term if view else 0])
            case inspect.FloatType():
                return choice([1.0, 1000.0, node.peers.now()])
            case inspect.StrType():
                return state.me.contact.address
            case inspect.BytesType() if info.min_length == 16:
                starts = [p.start for p in (*view.successors, *view.fingers)] if view else []
                return choice([self._peer.id, state.me.id, state.me.key, ZERO, *starts])
            case inspect.BytesType():
                return bytes(info.min_length or 0)
            case inspect.TupleType():
                return tuple(map(self._value, info.item_types))
            case inspect.VarTupleType() | inspect.ListType():
                return tuple(self._value(info.item_type) for _ in range(choice([0, 1, 3])))
        raise NotImplementedError(info)
