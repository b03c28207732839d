"""One layer in one region, as a keeper sees it: what is wanted, what is held, and what failed."""

from collections.abc import Iterable
from math import ceil, inf

from kdpnode.atlas.catalogue import Catalogue
from kdpnode.atlas.keeper.audit import CHECK_SHARE, MAX_CREDIT, History, Reply
from kdpnode.atlas.keeper.schedule import Job, jobs
from kdpnode.atlas.layers import Source
from kdpnode.atlas.store import size_bytes
from kdpnode.geometry.grid import Square
from kdpnode.providers.point_grid import min_period_s
from kdpnode.wire.limits import MAX_WANTED
from kdpnode.wire.tiles import Manifest, Trouble, Wanted

# Past either, only the squares nearest to a probe are added, and past twice that, none.
MAX_LAYER_BYTES = 64 << 20
MAX_KEEPER_BYTES = 1 << 30
NEAR_RANK = 4  # 20 km.

_TOO_LARGE = (
    f"its keepers hold at most {MAX_LAYER_BYTES >> 20} MiB of a layer in one region, "
    f"and {MAX_KEEPER_BYTES >> 30} GiB in all"
)


class KeptLayer:
    def __init__(self, source: Source, region: Square, held: Catalogue) -> None:
        self.source = source
        self.wants: dict[Square, tuple[int, float]] = {}  # Each one's rank, and when it ends.
        self.divided: set[Square] = set()  # Too large to be asked for whole.
        self.troubles: dict[Square, Trouble] = {}
        self.histories: dict[Square, History] = {}
        self.credit = 0.0  # For keepers' checks of one another, in requests.
        self._round = -inf, -inf  # When the latest run of replies began, and when it is over.
        self._outdated_before = self._outdated_at = -inf
        self._region = region
        self._held = held
        self.arrived(self.tiles())

    def tiles(self) -> list[Manifest]:
        return self._held.touching(self._region)

    def is_needed(self, now: float) -> bool:
        return any(until > now for _, until in self.wants.values()) or bool(self.tiles())

    def least_period_s(self) -> float:
        """A point service counts calls, so the more points are wanted, the rarer is a refresh."""
        boxes = [square.box for square in self.wants]
        return float(min_period_s(boxes)) if self.source.spec.kind == "point" else 0.0

    def end_of_want(self, now: float, linger_periods: float) -> float:
        """Whole periods, so that the provider cannot tell when the last want was."""
        period_s = self.source.fresh_s
        return period_s * ceil(now / period_s + linger_periods)

    def want(self, squares: Iterable[tuple[Square, int, float]]) -> bool:
        """Return whether that was news."""
        changed = False
        for square, rank, until in squares:
            old = self.wants.get(square)
            new = (min(rank, old[0]), max(until, old[1])) if old else (rank, until)
            if new != old and (old or self._has_room_for(square)):
                self.wants[square], changed = new, True
        return changed

    def _has_room_for(self, square: Square) -> bool:
        fits = square.level >= self.source.asked_level and self._region.holds(square)
        return fits and len(self.wants) < MAX_WANTED

    def wanted(self) -> Wanted:
        return Wanted(self.source.name, tuple((s, *want) for s, want in sorted(self.wants.items())))

    def arrived(self, manifests: Iterable[Manifest]) -> None:
        for asked in dict.fromkeys(manifest.asked for manifest in manifests):
            self.divided.update(list(asked.ancestors(self.source.asked_level))[1:])
            self.troubles.pop(asked, None)
            tiles = self._held.touching(asked)
            if len({(t.keeper, t.fetched_at) for t in tiles}) == 1 and not self._held.holes(asked):
                self._record(asked, Reply(tiles))

    def _record(self, asked: Square, reply: Reply) -> None:
        began_at, over_at = self._round
        began_at = reply.fetched_at if reply.fetched_at > over_at else began_at
        self._round = began_at, max(over_at, reply.round_ends_at)
        if (history := self.histories.get(asked)) is None:
            self.histories[asked] = History(reply)
            self.credit = min(self.credit + CHECK_SHARE, MAX_CREDIT)
        elif reply.fetched_at > history.replies[-1].fetched_at:
            self.credit = min(self.credit + history.add(reply), MAX_CREDIT)
            if history.changed and self._outdated_before < began_at:
                # A place may have moved from here into a square that was fetched in another round.
                # From now on they are all fetched together.
                self._outdated_before, self._outdated_at = began_at, reply.fetched_at

    def due_at(self, job: Job, refresh_share: float) -> float:
        if job.last is None or self._held.is_ahead(job.last.fetched_at):
            return -inf
        due_at = self.source.expiry(job.last, refresh_share)
        outdated = job.last.fetched_at < self._outdated_before and self.source.spec.kind != "point"
        return min(due_at, self._outdated_at) if outdated else due_at

    def open_histories(self, now: float) -> dict[Square, History]:
        """Return those whose round is not over. A point service differs from minute to minute."""
        if self.source.spec.kind == "point":
            return {}
        return {
            s: each for s, each in self.histories.items() if now < each.replies[-1].round_ends_at
        }

    def in_dispute(self, now: float) -> list[Manifest]:
        replies = (reply for each in self.open_histories(now).values() for reply in each.replies)
        return [tile for reply in replies for tile in reply.tiles]

    def note(self, square: Square, text: str, *, lasting: bool = False) -> None:
        self.troubles[square] = Trouble(self.source.key, square, text[:1000], lasting)

    def jobs(self, now: float, keeper_bytes: int, *, all_held: bool) -> list[Job]:
        """With `all_held`, every tile that is held counts as wanted."""
        self.wants = {square: want for square, want in self.wants.items() if want[1] > now}
        tiles, ranks = self.tiles(), {square: rank for square, (rank, _) in self.wants.items()}
        if all_held:
            ranks = {manifest.asked: 0 for manifest in tiles} | ranks
        found = list(jobs(ranks, self._held, self.divided, self.source.asked_level))
        squares = {job.square for job in found}
        if self._held.is_ahead(self._round[0]):  # The clock has been put right since.
            self.histories, self._round, self._outdated_before = {}, (-inf, -inf), -inf
        self.histories = {s: each for s, each in self.histories.items() if self._held.touching(s)}
        # What is too large is judged anew below, since a square's rank can change.
        self.troubles = {
            s: t for s, t in self.troubles.items() if s in squares and t.text != _TOO_LARGE
        }
        fullness = max(size_bytes(tiles) / MAX_LAYER_BYTES, keeper_bytes / MAX_KEEPER_BYTES)
        for job in found:
            limit = 1 if job.rank > NEAR_RANK else 2
            if fullness > limit and not self._held.touching(job.square):
                self.note(job.square, _TOO_LARGE, lasting=True)
        lasting = {square for square, trouble in self.troubles.items() if trouble.lasting}
        return [job for job in found if job.square not in lasting]
