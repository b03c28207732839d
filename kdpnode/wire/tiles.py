"""Messages that bring tiles to a device. None depends on a query, or on a position."""

from typing import Annotated, TypeAlias

from msgspec import Meta

from kdpnode.geometry.grid import Square
from kdpnode.geometry.sphere import Point
from kdpnode.wire.codec import Message, Record
from kdpnode.wire.limits import (
    FINGERPRINT_BYTES,
    KEEPERS,
    MAX_ACCUSATIONS,
    MAX_AREAS,
    MAX_CHUNK_BYTES,
    MAX_FILTER_PAIRS,
    MAX_KNOWN,
    MAX_LAYERS,
    MAX_OFFERED,
    MAX_PART_BYTES,
    MAX_PARTS,
    MAX_SPANS,
    MAX_TROUBLES,
    MAX_WANTED,
    RADIUS_SCALE_M,
    REGION_LEVEL,
)
from kdpnode.wire.links import Contact, Count, Key, Text, Time

Digest: TypeAlias = Annotated[bytes, Meta(min_length=32, max_length=32)]
_Signature: TypeAlias = Annotated[bytes, Meta(max_length=64)]
_Certificate: TypeAlias = Annotated[bytes, Meta(max_length=2048)]
_Remark: TypeAlias = Annotated[str, Meta(max_length=300)]
# The fingerprints of the manifests that a subscriber has, one after another.
_Known: TypeAlias = Annotated[bytes, Meta(max_length=MAX_KNOWN * FINGERPRINT_BYTES)]


class LayerName(Record, frozen=True, order=True):
    provider: Annotated[str, Meta(max_length=64)]
    selection: Annotated[tuple[tuple[Text, Text | None], ...], Meta(max_length=MAX_FILTER_PAIRS)]


class Part(Record, frozen=True):
    digest: Digest
    size_bytes: Annotated[int, Meta(ge=1, le=MAX_PART_BYTES)]


class Manifest(Record, frozen=True):
    """A keeper's signed word that these parts hold all of a layer's places in a square."""

    layer: Key  # A digest of the provider's kind and URL, and the selection.
    square: Square
    asked_level: int  # Of the square that the provider was asked for, which holds this one.
    fetched_at: Time
    fresh_s: Annotated[float, Meta(gt=0, le=1e9)]
    parts: Annotated[tuple[Part, ...], Meta(max_length=MAX_PARTS)]
    places: Count
    left_out: Count = 0  # Malformed features in the whole reply.
    left_out_examples: Annotated[tuple[_Remark, ...], Meta(max_length=3)] = ()
    caveat: _Remark | None = None
    keeper: Key = bytes(16)
    signature: _Signature = b""
    witness: tuple[Key, _Signature] | None = None  # A second keeper, where the first is a head.

    @property
    def fingerprint(self) -> bytes:
        return self.signature[:FINGERPRINT_BYTES]

    @property
    def asked(self) -> Square:
        return self.square.ancestor(self.asked_level)

    @property
    def region(self) -> Square:
        return self.square.ancestor(REGION_LEVEL)


class Area(Record, frozen=True):
    """A layer round the centre of the member's atlas, or round that for a further place."""

    layer: LayerName
    within_m: Annotated[float, Meta(ge=0, le=RADIUS_SCALE_M[-1])]
    near: Point | None


class Subscribe(Message, frozen=True):
    """A member asks its cohort's head for the manifests of its areas, now and as they change."""

    number: Count
    centre: Point | None
    areas: Annotated[tuple[Area, ...], Meta(max_length=MAX_AREAS)]
    known: _Known


class FindKeepers(Message, frozen=True):
    """Asks the head of the cohort that owns a region's key."""

    provider: Annotated[str, Meta(max_length=64)]
    region: Square


class Keepers(Message, frozen=True):
    contacts: Annotated[tuple[Contact, ...], Meta(max_length=KEEPERS)]


class Wanted(Record, frozen=True):
    """A layer's wanted squares. Lower ranks are fetched first. Only keepers give a time."""

    layer: LayerName
    squares: Annotated[tuple[tuple[Square, Count, Time], ...], Meta(max_length=MAX_WANTED)]


class Want(Message, frozen=True):
    """Subscribes at a region's keeper. With no squares, to all that it holds of those layers."""

    number: Count
    provider: Annotated[str, Meta(max_length=64)]
    region: Square
    layers: Annotated[tuple[Wanted, ...], Meta(max_length=MAX_LAYERS)]
    known: _Known
    borrowed: bool = False  # The cohort that owns the region's key has no willing member.
    as_keeper: bool = False


class Handover(Message, frozen=True):
    """A former keeper of a region invites a present one to subscribe, and copy what it holds."""

    provider: Annotated[str, Meta(max_length=64)]
    region: Square
    layers: Annotated[tuple[LayerName, ...], Meta(min_length=1, max_length=MAX_LAYERS)]


class Trouble(Record, frozen=True):
    """Why a square is missing or old. If it is `lasting`, trying again will not help."""

    layer: Key
    square: Square
    text: Text
    lasting: bool = False


class Turn(Record, frozen=True, order=True):
    """Which keeper may ask the provider. The greater of two turns holds."""

    number: Count
    holder: Key


class Report(Record, frozen=True):
    """What is told besides manifests. Members get only troubles, and heads no turn or wants."""

    troubles: Annotated[tuple[Trouble, ...], Meta(max_length=MAX_TROUBLES)] = ()
    keepers: Annotated[tuple[Key, ...], Meta(max_length=KEEPERS)] = ()
    turn: Turn | None = None
    wants: Annotated[tuple[Wanted, ...], Meta(max_length=MAX_LAYERS)] = ()


class Offer(Message, frozen=True):
    """News for a subscription. `report` comes with the last of a batch, if it has changed."""

    number: Count
    manifests: Annotated[tuple[Manifest, ...], Meta(max_length=MAX_OFFERED)]
    certificates: Annotated[tuple[_Certificate, ...], Meta(max_length=2 * MAX_OFFERED)]
    report: Report | None


class Renew(Message, frozen=True):
    """Keeps a subscription. It is refused if there is none."""

    number: Count


class Ended(Message, frozen=True):
    """Tells a subscriber to subscribe anew, most likely elsewhere."""

    number: Count


class Accusation(Record, frozen=True):
    """A keeper's signed word that another added and dropped so many places. It names no region."""

    keeper: Key
    added: Count
    dropped: Count
    certificate: _Certificate  # The accuser's.
    signature: _Signature


class Accuse(Message, frozen=True):
    """Goes to every linked peer when it is news, and to each peer that links later."""

    accusations: Annotated[tuple[Accusation, ...], Meta(max_length=MAX_ACCUSATIONS)]


class Span(Record, frozen=True):
    """Some bytes of one part of the tile of `layer` in `square`."""

    layer: Key
    square: Square
    digest: Digest
    offset: Annotated[int, Meta(ge=0, le=MAX_PART_BYTES)]
    size_bytes: Annotated[int, Meta(ge=1, le=MAX_CHUNK_BYTES)]


Spans: TypeAlias = Annotated[tuple[Span, ...], Meta(min_length=1, max_length=MAX_SPANS)]


class GetFromKeeper(Message, frozen=True):
    spans: Spans


class GetFromPlaceHead(Message, frozen=True):
    spans: Spans


class GetThroughHead(Message, frozen=True):
    """The cohort's head passes this on to a keeper, and never answers from its own atlas."""

    spans: Spans


class Chunk(Message, frozen=True):
    """The bytes of the first span, and of as many after it as the peer will give."""

    data: Annotated[bytes, Meta(min_length=1, max_length=MAX_CHUNK_BYTES)]
