"""Decide what a member does about its head. These functions neither wait nor send.

There is no vote. The roster is the order of succession, and a member believes only what it has
found out for itself, so that no peer can become its head out of turn.

A member pings its head, directly or through a third peer. The head alone may send it a new view,
and so hand it to another head. If the head is gone, the member asks those ahead of it in the
succession, and heeds only the first that is still in the cluster. That one has taken over, or will
as soon as it finds the head gone too. If none of them is left, the member's own turn has come.

Only the first few in the succession are known by address. A member behind them cannot tell whether
its turn has come, so it looks for a cluster as a newcomer does.

| who answers | with | step |
| --- | --- | --- |
| the head | `Ok` | STAY |
| the head | a view that lists this member, under the same head or in a later term | FOLLOW |
| the head | a view of this cluster that has gone on without this member | REJOIN |
| the head | anything else, just after it was named as head | WAIT |
| the head | anything else, or nothing | ASK_AHEAD |
| the first ahead | the same head, in a newer view without this member | REJOIN |
| the first ahead | the same head | WAIT, and after `GIVE_UP_S` REJOIN |
| the first ahead | itself as head of the same range, listing this member | FOLLOW |
| the first ahead | any other head | REJOIN |
| nobody ahead | | TAKE_OVER if among the first few, or else REJOIN |
"""

from enum import Enum, auto

from kdpnode.wire.codec import Message
from kdpnode.wire.limits import SUCCESSION_CONTACTS
from kdpnode.wire.links import Contact, Ok
from kdpnode.wire.rings import Member, View

HANDOVER_S = 3.0  # A member may hear of its new head before that peer does.
GIVE_UP_S = 40.0  # Well beyond any election, so an heir that will not take over blocks nobody.


class Step(Enum):
    STAY = auto()
    FOLLOW = auto()  # Take the view that came.
    REJOIN = auto()  # Drop the view, and look for the cluster that owns this member's key.
    ASK_AHEAD = auto()
    WAIT = auto()  # Ping the head again in a moment.
    TAKE_OVER = auto()


def after_asking_head(mine: View, me: Member, reply: Message | None, following_s: float) -> Step:
    """`following_s` is how long this member has had that head."""
    if isinstance(reply, Ok):
        return Step.STAY
    if isinstance(reply, View):
        if reply.member(me.id) and (reply.head.id == mine.head.id or reply.term > mine.term):
            return Step.FOLLOW
        if continues(mine, me, reply):
            return Step.REJOIN
    return Step.WAIT if reply is not None and following_s < HANDOVER_S else Step.ASK_AHEAD


def after_asking_ahead(
    mine: View, me: Member, answer: tuple[Contact, View] | None, silent_s: float
) -> Step:
    """`answer` is from the first peer that `is_ahead`."""
    if answer is None:
        return Step.TAKE_OVER if mine.rank(me.id) < SUCCESSION_CONTACTS else Step.REJOIN
    peer, theirs = answer
    if theirs.head.id == mine.head.id:
        dropped = theirs.stamp > mine.stamp and not theirs.member(me.id)
        return Step.REJOIN if dropped or silent_s >= GIVE_UP_S else Step.WAIT
    same_range = (theirs.start, theirs.end) == (mine.start, mine.end)
    if theirs.head.id == peer.id and same_range and theirs.member(me.id):
        return Step.FOLLOW
    return Step.REJOIN


def ahead_of(mine: View, me: Member) -> list[Contact]:
    """Return whom to ask when the head is gone, in order."""
    return [m.contact for m in mine.members[1 : min(mine.rank(me.id), SUCCESSION_CONTACTS)]]


def is_ahead(mine: View, me: Member, peer: bytes, theirs: View) -> bool:
    """Whether a peer that this member lists ahead of itself still is, going by its own view.

    It may have rejoined at the end since. The two would then each wait for the other.
    """
    if theirs.head.id == mine.head.id and theirs.stamp > mine.stamp:
        order = [member.id for member in theirs.members if member.id in (me.id, peer)]
        if order == [me.id, peer]:
            return False
    return continues(mine, me, theirs)


def continues(mine: View, me: Member, theirs: View) -> bool:
    """Whether a peer's view shows this member's cluster, and not that it has moved or restarted."""
    return theirs.owns(me.key) and (theirs.term >= mine.term or theirs.head.id == mine.head.id)
