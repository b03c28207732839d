"""Decide how much of a view a peer may see. Every view that leaves a node comes through here.

| who | sees |
| --- | --- |
| the head | every entry that a member has told it |
| the heir, and a head that is handed members | ids and addresses |
| another member | its own entry, ids, and the addresses of the first few in the succession |
| anyone else | the ids and addresses that a pointer holds |

On a ring that hides its members, being listed says where a peer is, and anyone can join any
cluster by claiming an anchor there. So another member sees only the first few and itself.
"""

from collections.abc import Callable

from msgspec.structs import replace

from kdpnode.overlay.rules import Rules
from kdpnode.wire.limits import POINTER_CONTACTS, SUCCESSION_CONTACTS
from kdpnode.wire.links import Contact
from kdpnode.wire.rings import Member, View


def without_anchors(view: View, rules: Rules) -> View:
    """Leave out all that depends on where the members are. They tell a new head themselves."""
    if not rules.hides_anchors:
        return view
    members = tuple(Member(m.contact, b"", m.willing, m.placed) for m in view.members)
    return replace(view, members=members)


def for_outsider(view: View, rules: Rules) -> View:
    first = view.members[:POINTER_CONTACTS]
    return without_anchors(replace(view, members=first, unlisted=view.size - len(first)), rules)


def for_members(view: View, rules: Rules) -> Callable[[bytes], View]:
    """Return a function from a member's id to the view that it may see."""
    if not rules.hides_anchors:
        return lambda _: view
    addressed = without_anchors(view, rules).members
    first, rest = addressed[:SUCCESSION_CONTACTS], addressed[SUCCESSION_CONTACTS:]
    rest = () if rules.hides_members else tuple(replace(m, contact=Contact(m.id, "")) for m in rest)
    ranks = {member.id: rank for rank, member in enumerate(view.members)}

    def shown_to(peer: bytes) -> View:
        rank = ranks[peer]
        # The heir needs the addresses to call the members together when the head is gone.
        others = addressed if rank <= 1 else first + rest
        members = (*others[:rank], view.members[rank], *others[rank + 1 :])
        return replace(view, members=members, unlisted=view.size - len(members))

    return shown_to
