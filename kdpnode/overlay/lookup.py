"""Find the clusters that own keys: Chord's find_successor, recursive and batched.

A lookup travels from head to head, over links that stabilisation keeps open anyway. They all see
its keys, so no peer looks up its own key on a ring where that is private.
"""

from bisect import bisect_right
from collections.abc import Sequence
from contextlib import suppress

from msgspec.structs import replace

from kdpnode.identity.certificates import Credential
from kdpnode.overlay.disclosure import for_outsider
from kdpnode.overlay.keys import between, clockwise
from kdpnode.overlay.state import RingState
from kdpnode.tasks import gather
from kdpnode.transport.channel import CallFailed, Declined
from kdpnode.wire.limits import MAX_HOPS
from kdpnode.wire.links import Contact
from kdpnode.wire.rings import Find, Found, View

MAX_ATTEMPTS = 12  # Contacts tried for one hop.

_NOTHING = Found((), 0)


class Lookup:
    def __init__(self, state: RingState) -> None:
        self._state = state
        state.peers.handle(Find, self._on_find, state.name)

    async def find(self, request: Find) -> Found:
        """Return the owners that can be reached now. The caller asks again for the rest."""
        view, rules = self._state.view, self._state.rules
        if view is None:
            return _NOTHING
        if not self._state.public:
            # An answer of its own, or a count of hops, would show where on the ring this peer is.
            found = await self._forward([view.head], replace(request, origin=view.start))
            return Found(found.views, 0)
        keys = tuple(key for key in request.keys if not view.owns(key))
        own: tuple[View, ...] = ()
        if len(keys) < len(request.keys):
            whole = request.rosters and not rules.hides_anchors
            shown = view if whole else for_outsider(view, rules)
            bare = replace(shown, predecessor=None, successors=(), fingers=())
            own = (shown if request.pointers else bare,)
        if not keys:
            return Found(own, request.hops)
        onward = replace(request, keys=keys, origin=view.start, hops=request.hops + 1)
        found = _NOTHING
        if request.origin is None and self._state.peers.link(view.head.id):
            found = await self._forward([view.head], onward)
        parts = [found] if found.views else await self._fan_out(view, onward)
        return _joined([Found(own, 0), *parts])

    async def _fan_out(self, view: View, request: Find) -> list[Found]:
        """Send each key to the closest cluster that starts at or before it, or the next closest."""
        pointers = view.predecessor, *view.fingers, *view.successors
        known = {clockwise(view.start, p.start): p for p in pointers if p}
        distances = sorted(known)
        routes: dict[int, list[bytes]] = {}
        for key in request.keys:
            routes.setdefault(bisect_right(distances, clockwise(view.start, key)), []).append(key)

        async def follow(passed: int) -> Found:
            contacts = [c for each in reversed(distances[:passed]) for c in known[each].contacts]
            return await self._forward(contacts, replace(request, keys=tuple(routes[passed])))

        return await gather(follow, list(routes))

    async def _forward(self, contacts: list[Contact], request: Find) -> Found:
        peers = self._state.peers
        for contact in peers.likeliest_first(contacts)[:MAX_ATTEMPTS]:
            with suppress(CallFailed):
                return await peers.call(contact, request, Found)
        return _NOTHING

    async def _on_find(self, sender: Credential, request: Find) -> Found:
        view, origin = self._state.view_or_decline(), request.origin
        if request.hops > MAX_HOPS:
            raise Declined("too many hops")
        # A pointer may name a peer that has since moved. Every hop must get closer.
        from_member = origin == view.start and self._state.headed
        if origin is not None and not from_member:
            closer = (view.owns(key) or between(origin, view.start, key) for key in request.keys)
            if not self._state.public or not all(closer):
                raise Declined("this peer is no closer")
        return await self.find(request)


def _joined(parts: Sequence[Found]) -> Found:
    views = {view.start: view for part in parts for view in part.views}
    return Found(tuple(views.values()), max(part.hops for part in parts))
