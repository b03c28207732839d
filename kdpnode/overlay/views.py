"""Derive one view from another. These functions decide; they neither wait nor send."""

from msgspec.structs import replace

from kdpnode.overlay.disclosure import without_anchors
from kdpnode.overlay.keys import ZERO, between, roundness
from kdpnode.overlay.rules import Rules
from kdpnode.wire.limits import KEY_BYTES, MAX_COUNT, MAX_MEMBERS, SUCCESSORS
from kdpnode.wire.rings import Member, Pointer, View

# Finger i is 2^i clusters ahead, so the successor list already holds the first few.
NEAR_FINGERS = SUCCESSORS.bit_length()


def sound(view: View, rules: Rules) -> bool:
    """Whether a view from another peer is well formed, with every known key in its range."""
    return (
        view.alone == (not view.successors)
        and len({member.contact.id for member in view.members}) == len(view.members)
        and view.size <= MAX_MEMBERS
        and not outside(view, rules)
        and all(len(member.key) in (0, KEY_BYTES) for member in view.members)
    )


def without(view: View, *peers: bytes) -> View:
    return replace(view, members=tuple(m for m in view.members if m.id not in peers))


def alone(view: View) -> View:
    return replace(view, start=ZERO, end=ZERO, predecessor=None, successors=(), fingers=())


def followed_by(view: View, successor: Pointer, beyond: tuple[Pointer, ...]) -> View:
    """End the range where `successor` starts, and take over its own successor list."""
    successors = [successor]
    for pointer in beyond[: SUCCESSORS - 1]:
        if not between(successors[-1].start, pointer.start, view.start):
            break  # It has come round to this cluster.
        successors.append(pointer)
    fingers = tuple(successors[2**i - 1] for i in range(len(successors).bit_length()))
    if len(fingers) == NEAR_FINGERS:
        fingers += view.fingers[NEAR_FINGERS:]
    return replace(view, end=successor.start, successors=tuple(successors), fingers=fingers)


def halves(view: View, cut: bytes, rules: Rules) -> tuple[View, View]:
    """Divide range and roster at `cut`. `link_halves` then makes them neighbours.

    A member that has not yet told its key stays with the head.
    """
    lower, upper = replace(view, end=cut), replace(view, start=cut)
    keyed = [(m, rules.key_of(m) or view.members[0].key) for m in view.members]
    return (
        replace(lower, members=tuple(member for member, key in keyed if lower.owns(key))),
        replace(upper, members=tuple(member for member, key in keyed if upper.owns(key))),
    )


def link_halves(lower: View, upper: View) -> tuple[View, View]:
    ahead = (*upper.successors, lower.pointer)
    behind = lower.predecessor if lower.successors else upper.pointer
    return (
        followed_by(replace(lower, predecessor=behind), upper.pointer, upper.successors),
        followed_by(replace(upper, predecessor=lower.pointer), ahead[0], ahead[1:]),
    )


def strength(view: View) -> tuple[bool, bool, tuple[int, bytes, int]]:
    """Rank rivals. The stamp decides, unless one has no followers or no ring to lose."""
    return len(view.members) > 1, not view.alone, view.stamp


def merges_upward(view: View) -> bool:
    """Give up the less round boundary, so that clusters nest and a later split restores it."""
    return roundness(view.end) <= roundness(view.start)


def merged(view: View, offer: View) -> View | None:
    """Absorb `offer`, if it is a neighbour."""
    above, below = offer.start == view.end, offer.end == view.start
    if view.alone or offer.alone or not (above or below):
        return None
    known = {member.id for member in view.members}
    members = view.members + tuple(m for m in offer.members if m.id not in known)
    both = replace(view, members=members, term=max(view.term, offer.term))
    if above and below:
        return alone(both)
    if above:
        return followed_by(both, offer.successors[0], offer.successors[1:])
    both = replace(both, start=offer.start, predecessor=offer.predecessor)
    return followed_by(both, view.successors[0], view.successors[1:])


def outside(view: View, rules: Rules) -> list[Member]:
    """Return the members whose keys are known to lie outside the range."""
    return [m for m in view.members if (key := rules.key_of(m)) and not view.owns(key)]


def next_view(draft: View, before: View, rules: Rules) -> View | None:
    """Finish a head's draft: drop those outside it, give out seats, and number it."""
    view = replace(without(draft, *(m.id for m in outside(draft, rules))), unlisted=0)
    if not view.members:
        return None
    if view.head.id != before.head.id:
        # After a takeover this blanks the new head's own entry too, which it then enters again.
        view = without_anchors(view, rules)
    view = replace(view, members=rules.arrange(view))
    # A version that counted changes which members cannot see would tell them when others move.
    if without_anchors(view, rules) == without_anchors(before, rules):
        return view
    new, old = ((each.head.id, each.start, each.end) for each in (view, before))
    term, version = view.term + (new != old), before.version + 1
    return replace(view, term=min(term, MAX_COUNT), version=min(version, MAX_COUNT))


def outline(view: View) -> object:
    """Return what members should learn of soon. The rest can wait for their pings."""
    roster = [(member.contact, member.willing, member.placed) for member in view.members]
    return roster, landmarks(view.predecessor, *view.successors, *view.fingers)


def landmarks(*pointers: Pointer | None) -> list[tuple[bytes, bytes]]:
    """Return what matters in pointers: a change of heir alone is not worth spreading."""
    return [(pointer.start, pointer.head.id) for pointer in pointers if pointer]
