"""Messages that keep a ring. Each names its ring, since both rings share the links."""

from typing import Annotated, Literal, TypeAlias

from msgspec import Meta

from kdpnode.geometry.sphere import Point
from kdpnode.wire.codec import Message, Record
from kdpnode.wire.limits import (
    KEY_BYTES,
    MAX_FINGERS,
    MAX_LEASES,
    MAX_LOOKUP_KEYS,
    MAX_MEMBERS,
    POINTER_CONTACTS,
    SUCCESSORS,
)
from kdpnode.wire.links import Contact, Count, Key

RingName: TypeAlias = Literal["place", "cohort"]
Anchor: TypeAlias = Point  # The overlay carries it, and only the rules look into it.


class Member(Record, frozen=True):
    """One entry of a roster. Key, anchor and seat are blank where they are withheld."""

    contact: Contact
    key: Annotated[bytes, Meta(max_length=KEY_BYTES)]
    willing: bool = True  # It may be made a keeper.
    placed: bool = False  # It has a position.
    anchor: Anchor | None = None
    seat: tuple[Annotated[int, Meta(ge=0, le=128)], Count] | None = None  # Written by the head.

    @property
    def id(self) -> bytes:
        return self.contact.id


class Pointer(Record, frozen=True):
    """Where a cluster was last seen to start, and the first few in its succession. Only a hint."""

    start: Key
    contacts: Annotated[tuple[Contact, ...], Meta(min_length=1, max_length=POINTER_CONTACTS)]

    @property
    def head(self) -> Contact:
        return self.contacts[0]


class View(Message, frozen=True):
    """A cluster as its head last wrote it. It owns the keys from `start` up to `end`.

    The roster is in order of succession: head, heir, and so on. A cluster with no successors is
    alone, and owns every key.
    """

    start: Key
    end: Key
    term: Count
    version: Count
    members: Annotated[tuple[Member, ...], Meta(min_length=1, max_length=MAX_MEMBERS)]
    predecessor: Pointer | None = None
    successors: Annotated[tuple[Pointer, ...], Meta(max_length=SUCCESSORS)] = ()
    fingers: Annotated[tuple[Pointer, ...], Meta(max_length=MAX_FINGERS)] = ()
    unlisted: Annotated[int, Meta(ge=0, le=MAX_MEMBERS)] = 0  # Members whose entries are withheld.

    @property
    def head(self) -> Contact:
        return self.members[0].contact

    @property
    def heir(self) -> bytes | None:
        return self.members[1].id if len(self.members) > 1 else None

    @property
    def size(self) -> int:
        return len(self.members) + self.unlisted

    @property
    def placed(self) -> int:
        """How many of the listed members have a position."""
        return sum(member.placed for member in self.members)

    @property
    def stamp(self) -> tuple[int, bytes, int]:
        """Orders views: of two rivals, the higher (term, head) wins."""
        return self.term, self.head.id, self.version

    @property
    def alone(self) -> bool:
        return self.start == self.end

    @property
    def pointer(self) -> Pointer:
        return Pointer(self.start, tuple(m.contact for m in self.members[:POINTER_CONTACTS]))

    def owns(self, key: bytes) -> bool:
        if self.start < self.end:
            return self.start <= key < self.end
        return key >= self.start or key < self.end

    def member(self, peer: bytes) -> Member | None:
        return next((m for m in self.members if m.contact.id == peer), None)

    def rank(self, peer: bytes) -> int:
        """Return a listed peer's place in the succession. The head's is 0."""
        return [member.contact.id for member in self.members].index(peer)


class Find(Message, frozen=True):
    """Asks for the clusters that own `keys`. Only a ring that hides nothing gives `rosters`."""

    ring: RingName
    keys: Annotated[tuple[Key, ...], Meta(max_length=MAX_LOOKUP_KEYS)]
    rosters: bool = False
    origin: Key | None = None  # Where the previous hop's range starts.
    hops: Count = 0
    pointers: bool = False  # Keep the owners' pointers in their views.


class Found(Message, frozen=True):
    """The owners that could be reached, and the longest path to one, in hops."""

    views: Annotated[tuple[View, ...], Meta(max_length=MAX_LOOKUP_KEYS)]
    hops: Count


class Join(Message, frozen=True):
    """Asks a head to enter or update the sender's entry. The reply is the view."""

    ring: RingName
    member: Member


class Ping(Message, frozen=True):
    """Renews a lease. The reply is `Ok` if the sender's view is current, or else the view."""

    ring: RingName
    term: Count
    version: Count


class Leave(Message, frozen=True):
    ring: RingName
    term: Count


class Publish(Message, frozen=True):
    """A head hands a member its view. As a call, `Ok` renews the member's lease."""

    ring: RingName
    view: View


class Evict(Message, frozen=True):
    """A head tells a member to find its cluster again, starting from `hint`."""

    ring: RingName
    hint: Pointer | None


class Suspect(Message, frozen=True):
    """Tells another member that the head is silent. The reply is its view."""

    ring: RingName


class Describe(Message, frozen=True):
    """Asks a peer for its view, with the roster cut to the first few in the succession.

    The reply is `Ok` if `known` is the digest of that view.
    """

    ring: RingName
    known: Annotated[bytes, Meta(max_length=8)] = b""


class Precede(Message, frozen=True):
    """Chord's notify: the sender's cluster takes the receiver's for its successor."""

    ring: RingName
    cluster: Pointer


class Nudge(Message, frozen=True):
    """Asks a head to stabilise now."""

    ring: RingName


class Meet(Message, frozen=True):
    """Tells a head of a cluster that its ring may not know."""

    ring: RingName
    cluster: Pointer


class Merge(Message, frozen=True):
    """A head offers its cluster to a neighbour. After `Ok`, it sends its members there."""

    ring: RingName
    view: View


class FindStandIn(Message, frozen=True):
    """A cohort's head asks a member to get a stand-in for its anchor from its place head."""


class PickStandIn(Message, frozen=True):
    """A member asks its place head for a stand-in near its anchor."""


class StandIn(Message, frozen=True):
    """The reply to both: another peer's anchor, rounded, if there is one within reach."""

    point: Point | None


class Lease(Record, frozen=True):
    """A cohort member's signature that it is there until `ends_at`, in seconds since 1970."""

    id: Key
    ends_at: Count
    signature: Annotated[bytes, Meta(min_length=64, max_length=64)]
    certificate: Annotated[bytes, Meta(max_length=2048)] = b""  # If the receiver lacks it.


class RenewLease(Message, frozen=True):
    """A member gives its head its lease for a range, and says whose certificates it has."""

    start: Key
    end: Key
    lease: Lease
    certificates: Annotated[tuple[Key, ...], Meta(max_length=MAX_MEMBERS)]


class Leases(Message, frozen=True):
    """A head passes on the leases that a member does not have yet."""

    leases: Annotated[tuple[Lease, ...], Meta(max_length=MAX_LEASES)]
