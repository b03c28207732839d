"""Keepers check one another, from the signed replies that each of them copies anyway.

When a square's content changes, the keeper that fetched it before fetches it again at once. If the
two disagree, all three fetch it in rotation until three replies in a row agree, or each has had two
goes. A keeper is accused if it twice differs from a content that the other two each saw every time.
Data that has really changed, or keeps changing, does not give that pattern.

Every fifth regular fetch pays for one of these.
"""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from kdpnode.wire.limits import KEEPERS
from kdpnode.wire.tiles import Manifest

CHECK_SHARE = 0.2
ROUND_SHARE = 0.1  # Of a period. Replies closer together than this belong to one round.
MAX_REPLIES = 12  # Remembered of one square.
MAX_CREDIT = 20.0


class Reply(NamedTuple):
    """All the tiles that one request gave."""

    tiles: Sequence[Manifest]

    @property
    def keeper(self) -> bytes:
        return self.tiles[0].keeper

    @property
    def fetched_at(self) -> float:
        return self.tiles[0].fetched_at

    @property
    def round_ends_at(self) -> float:
        return self.fetched_at + ROUND_SHARE * self.tiles[0].fresh_s

    @property
    def content(self) -> frozenset[object]:
        return frozenset((tile.square, tile.parts) for tile in self.tiles)


class History:
    """One square's replies in its latest round, and the last of the round before."""

    def __init__(self, first: Reply) -> None:
        self.before: Reply | None = None
        self.replies = [first]
        self.examined: Reply | None = None  # The last one that this keeper has acted on.

    def add(self, reply: Reply) -> float:
        """Return the credit that it earns or costs."""
        if reply.fetched_at < self.replies[-1].round_ends_at:
            self.replies = [*self.replies, reply][-MAX_REPLIES:]
            return -1.0
        self.before, self.replies = self.replies[-1], [reply]
        return CHECK_SHARE

    @property
    def changed(self) -> bool:
        return self.before is not None and self.before.content != self.replies[0].content

    @property
    def disputed(self) -> bool:
        return len({reply.content for reply in self.replies[-KEEPERS:]}) > 1

    def checker(self, keepers: Sequence[bytes], *, has_credit: bool) -> bytes | None:
        """Return the keeper that should fetch the square again now."""
        fetched = [reply.keeper for reply in self.replies]
        if len(keepers) < KEEPERS:
            return None  # Of two that disagree, nobody could say which is right.
        if len(fetched) == 1:
            if not (self.before and self.changed and has_credit):
                return None
            # The change may be this keeper's lie, or the end of the last one's.
            others = [keeper for keeper in keepers if keeper != fetched[0]]
            return self.before.keeper if self.before.keeper in others else others[0]
        last_go = {keeper: index for index, keeper in enumerate(fetched)}
        keeper, goes = min(keepers, key=lambda each: last_go.get(each, -1)), Counter(fetched)
        return keeper if self.disputed and goes[keeper] < max(2, *goes.values()) else None

    def odd_one_out(self) -> tuple[Reply, Reply] | None:
        """Return a reply of the keeper to accuse, and one that the others agree on."""
        for suspect in dict.fromkeys(reply.keeper for reply in self.replies):
            others = [reply for reply in self.replies if reply.keeper != suspect]
            steady = [peer for peer, goes in Counter(r.keeper for r in others).items() if goes > 1]
            if len(steady) > 1 and len({reply.content for reply in others}) == 1:
                odd = [reply for reply in self.replies if reply.content != others[0].content]
                if len(odd) > 1:
                    return odd[-1], others[-1]
        return None
