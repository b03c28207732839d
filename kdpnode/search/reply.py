"""Write an answer's features: the stored JSON, with what the search found out about each."""

from datetime import datetime

import msgspec

from kdpnode.geometry.outlines import nearest_vector
from kdpnode.geometry.vectors import bearings_deg
from kdpnode.search.finder import Finding
from kdpnode.search.hours import Opening
from kdpnode.search.openings import openings
from kdpnode.search.origins import Corridor, Spot
from kdpnode.search.pool import MAX_ANSWER_BYTES, MAX_ANSWER_PLACES, too_large
from kdpnode.tiles.lines import splice

_encode = msgspec.json.Encoder().encode


def write_features(
    finding: Finding, origin: Spot | Corridor, *, bearings: bool, hours_at: datetime | None
) -> bytes:
    pool, (places, lengths_m), _ = finding
    if not len(places):
        return b"[]"
    if len(places) > MAX_ANSWER_PLACES:
        raise too_large()
    columns = [_encode(lengths_m.round(1).tolist())[1:-1].split(b",")]
    if isinstance(origin, Corridor):
        along_m = origin.route.to_points_m(pool.discs[:3, places])[1]
        columns.append([b',"along_m":%d' % length_m for length_m in along_m.round().tolist()])
    elif bearings:
        columns.append(_bearings(finding, origin))
    if hours_at is not None:
        columns.append([_hours(opening) for opening in openings(pool, places, hours_at)])
    endings = columns[0] if len(columns) == 1 else list(map(b"".join, zip(*columns, strict=True)))
    features = splice(pool.stubs(places), endings)
    if len(features) > MAX_ANSWER_BYTES:
        raise too_large()
    return features


def _bearings(finding: Finding, origin: Spot) -> list[bytes]:
    pool, (places, lengths_m), _ = finding
    targets = pool.discs[:, places]
    shapes = targets[3].nonzero()[0]
    for at, outline in zip(shapes, pool.outlines(places[shapes]), strict=True):
        targets[:3, at] = nearest_vector(origin.point, outline)
    degrees = (bearings_deg(origin.point, targets).round() % 360).tolist()
    return [
        b',"bearing_deg":%d' % bearing if length_m >= 0.05 else b""
        for bearing, length_m in zip(degrees, lengths_m.tolist(), strict=True)
    ]


def _hours(opening: Opening | None) -> bytes:
    if opening is None:
        return b""
    state, key = (b"true", b"open_until") if opening.is_open else (b"false", b"opens_at")
    change = b',"%b":"%b"' % (key, opening.changes_at.encode()) if opening.changes_at else b""
    return b',"open":' + state + change
