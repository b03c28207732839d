"""Move a swarm's nodes along tracks, through their sockets."""

import heapq
import time
from bisect import bisect_right
from collections.abc import Callable, Sequence

from msgspec import Struct

from kdpnode.client import Client, NodeUnreachable
from kdpnode.errors import BadInput
from kdpnode.files.tracks import Track
from kdpnode.storage.home import Home

ANSWER_WAIT_S = 5.0
MAX_SPEED = 1e9


class Moved(Struct, kw_only=True):
    nodes: int
    moves: int = 0
    skipped: int = 0  # Fixes that the next one overtook before they could be sent.
    unreachable: list[str] = []  # Nodes that were left behind from their first failure on.


def move(
    homes: Sequence[Home], tracks: Sequence[Track], *, speed: float, progress: Callable[[str], None]
) -> Moved:
    """Give each node one track, in order. All set out now, whenever their tracks were made."""
    if not 0 < speed <= MAX_SPEED:
        raise BadInput(f"the speed must be more than 0, and at most {MAX_SPEED:g}")
    pairs = list(zip(homes, tracks, strict=False))
    began = time.monotonic()
    times = [(began + (track.times_s - track.times_s[0]) / speed).tolist() for _, track in pairs]
    total = sum(map(len, times))
    moved = Moved(nodes=len(pairs))
    due = [(began, node, 0) for node in range(len(pairs))]
    while due:
        due_at, node, fix = heapq.heappop(due)
        time.sleep(max(0.0, due_at - time.monotonic()))
        home, track = pairs[node]
        latest = max(fix, bisect_right(times[node], time.monotonic()) - 1)
        try:
            with Client(home, timeout_s=ANSWER_WAIT_S) as client:
                client.position(float(track.lats[latest]), float(track.lons[latest]))
        except NodeUnreachable:
            moved.unreachable.append(home.path.name)
            continue
        moved.moves += 1
        moved.skipped += latest - fix
        progress(f"Passed {moved.moves + moved.skipped} of {total} fixes")
        if latest + 1 < len(times[node]):
            heapq.heappush(due, (times[node][latest + 1], node, latest + 1))
    return moved
