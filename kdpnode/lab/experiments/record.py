"""What happened to one system in the comparison, and the score that it earns."""

from collections import Counter
from dataclasses import dataclass, field
from typing import NamedTuple

from kdpnode.geometry.sphere import distance_m
from kdpnode.lab.attacks.naming import attack
from kdpnode.lab.estimates import chance_of, mean_of, median_of
from kdpnode.lab.experiments.stage import RESORTS, Marks
from kdpnode.lab.results import RingCounts, Score, SystemResult
from kdpnode.lab.system import Compared, Facts, Sighting, System
from kdpnode.lab.systems.geo import Geo
from kdpnode.lab.systems.nutpp import SORTS, Nutpp


class Timed(NamedTuple):
    """One query, asked the moment that its user had moved."""

    moved: bool
    ms: float
    messages: int
    bytes: int
    requests: int


@dataclass
class Record:
    system: Compared
    series: list[list[Sighting]]  # The first users ask. Users come in random order.
    facts: list[Facts] = field(default_factory=list)
    timed: list[Timed] = field(default_factory=list)
    marks: Marks = field(default_factory=Marks)
    budget_spent: list[float] = field(default_factory=list)  # Share of askers, by the hour.
    counters: Counter[str] = field(default_factory=Counter)  # Since the network was built.

    @classmethod
    def blank(cls, system: Compared, users: int) -> "Record":
        return cls(system, [[] for _ in range(min(system.settings.askers, users // 2))])

    def result(self) -> SystemResult:
        system, counters = self.system, self.counters
        return SystemResult(
            name=system.name,
            settings=system.settings,
            queries=self.marks.queries,
            failed_queries=self.marks.failed,
            first_failure=self.marks.first_failure,
            wrong_answers=self.marks.wrong,
            score=self._score() if self.marks.earn_a_score else None,
            rings=RingCounts(
                moves=counters["moves"],
                resorts=counters[RESORTS],
                splits=counters["place_splits_total"],
                merges=counters["place_merges_total"],
                slow_rounds=counters["unsettled_rounds"],
            ),
            full_sorts=counters[SORTS] if isinstance(system, Nutpp) else None,
            budget_spent=self.budget_spent if isinstance(system, Geo) else None,
        )

    def _score(self) -> Score:
        named = attack(self.system, self.facts, self.series)
        timed, last = self.timed, self.facts[-1]
        hours = range(len(self.facts))
        best = [max(named, key=lambda name: named[name].chances[h].mean()) for h in hours]
        alone = [max((n.without_sender[h] for n in named.values()), key=sum) for h in hours]
        with_peers = len(self.series) if isinstance(self.system, System) else 0
        shown = [(last.positions.points[n], last.anchors.points[n]) for n in range(with_peers)]
        return Score(
            mt_ms=mean_of([query.ms for query in timed]),
            mt_moved_ms=mean_of([query.ms for query in timed if query.moved]),
            messages=mean_of([query.messages for query in timed]),
            bytes=mean_of([query.bytes for query in timed]),
            provider_requests=mean_of([query.requests for query in timed]),
            dr=[chance_of(named[best[hour]].chances[hour]) for hour in hours],
            dr_without_sender=[chance_of(chances) for chances in alone],
            error_m=[mean_of(named[best[hour]].errors_m[hour]) for hour in hours],
            strongest=best,
            last_dr_by_attacker={name: chance_of(each.chances[-1]) for name, each in named.items()},
            anchor_error_m=median_of([distance_m(*pair) for pair in shown]),
        )
