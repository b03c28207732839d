"""The results as tables, for the terminal, the page and the exports."""

from collections.abc import Callable
from typing import NamedTuple, TypeAlias

from kdpnode.lab.claims import spread, title
from kdpnode.lab.estimates import Estimate
from kdpnode.lab.results import Results, Score, SystemResult

VERDICTS = {
    "paper": {"holds": "reproduces", "fails": "does not reproduce"},
    "kdpnode": {"holds": "met", "fails": "missed"},
}
NO_SCORE = "no score"


class Figure(NamedTuple):
    """An estimate in a cell, shown to so many digits, in a unit of this size."""

    estimate: Estimate
    digits: int = 0
    unit: float = 1.0

    def scaled(self) -> Estimate:
        each, unit = self.estimate, self.unit
        return Estimate(each.value / unit, each.low / unit, each.high / unit, each.n)

    def __str__(self) -> str:
        return spread(self.scaled(), self.digits)


Cell: TypeAlias = str | int | Figure


class Table(NamedTuple):
    header: list[str]
    rows: list[list[Cell]]


def label(system: SystemResult, swept: list[str]) -> str:
    values = system.settings.values()
    return " ".join([title(system.name), *(f"{n}={values[n]:g}" for n in swept if n in values)])


def _chance(estimate: Estimate) -> Figure:
    return Figure(estimate, 2 if estimate.value >= 0.1 else 3 if estimate.value >= 0.005 else 4)


def _by_system(results: Results, header: list[str], cells: Callable[[Score], list[Cell]]) -> Table:
    rows: list[list[Cell]] = [
        [label(s, results.swept), *(cells(s.score) if s.score else [NO_SCORE] * len(header))]
        for s in results.systems
    ]
    return Table(["System", *header], rows)


def overview(results: Results) -> Table:
    header = ["MT, ms", "DR, hour 1", f"DR, hour {results.hours}"]
    return _by_system(
        results, header, lambda s: [Figure(s.mt_ms), _chance(s.dr[0]), _chance(s.dr[-1])]
    )


def claims(results: Results, by: str) -> Table:
    return Table(
        ["Verdict", "The paper's claim" if by == "paper" else "Target", "Evidence"],
        [
            [VERDICTS[by].get(claim.verdict, claim.verdict), claim.claim, claim.evidence]
            for claim in results.claims
            if claim.by == by
        ],
    )


def costs(results: Results) -> Table:
    return _by_system(
        results,
        ["MT, ms", "MT after a move, ms", "Messages", "KiB", "Provider requests"],
        lambda s: [
            Figure(s.mt_ms),
            Figure(s.mt_moved_ms),
            Figure(s.messages),
            Figure(s.bytes, 1, 1024),
            Figure(s.provider_requests, 1),
        ],
    )


def risks(results: Results) -> Table:
    hours = sorted({min(hour, results.hours) for hour in (1, 6, 24, results.hours)})
    return _by_system(
        results,
        [*(f"DR, hour {hour}" for hour in hours), "Error in hour 1, m", "Strongest in hour 1"],
        lambda s: [*(_chance(s.dr[h - 1]) for h in hours), Figure(s.error_m[0]), s.strongest[0]],
    )


def attackers(results: Results) -> Table:
    scores = [system.score for system in results.systems if system.score]
    names = list({name: None for score in scores for name in score.last_dr_by_attacker})
    return _by_system(
        results,
        [name.capitalize() for name in names],
        lambda s: [_chance(dr) if (dr := s.last_dr_by_attacker.get(n)) else "" for n in names],
    )


def hourly(results: Results) -> Table:
    return Table(
        ["System", "Hour", "DR", "DR without the sender", "Error, m", "Strongest attacker"],
        [
            [label(system, results.swept), hour, _chance(dr), _chance(alone), Figure(error), name]
            for system in results.systems
            if (s := system.score)
            for hour, (dr, alone, error, name) in enumerate(
                zip(s.dr, s.dr_without_sender, s.error_m, s.strongest, strict=True), 1
            )
        ],
    )


def rings(results: Results) -> Table:
    header = ["Queries", "Failed", "Wrong", "Moves", "Re-sorts", "Splits", "Merges", "Slow rounds"]
    return Table(
        ["System", *header, "Anchor's error, m"],
        [
            [
                label(s, results.swept),
                *(s.queries, s.failed_queries, s.wrong_answers, s.rings.moves, s.rings.resorts),
                *(s.rings.splits, s.rings.merges, s.rings.slow_rounds),
                Figure(s.score.anchor_error_m) if s.score else NO_SCORE,
            ]
            for s in results.systems
        ],
    )


def upkeep(results: Results) -> Table:
    return Table(
        ["System", "For each device", "KiB", "Provider requests"],
        [
            [title(each.name), what, Figure(cost.bytes, 1, 1024), Figure(cost.requests, 2)]
            for each in results.upkeep
            for what, cost in (
                ("a day standing still", each.still),
                ("a day driving", each.driving),
                ("a query", each.query),
            )
        ],
    )


def shifts(results: Results) -> Table:
    return Table(
        ["Variant", "Asks", "Attacker", "All queries", "Last query", "Blind guess"],
        [
            [e.variant, e.habit, e.attacker, *map(_chance, (e.chance, e.last_chance, e.blind))]
            for e in (results.shifts.exposures if results.shifts else ())
        ],
    )


def homes(results: Results) -> Table:
    return Table(
        [
            "Someone who",
            "Median error, m",
            "Within r, %",
            "Best estimator",
            "Told the shared noise, m",
        ],
        [
            [h.habit, Figure(h.error_m), Figure(h.within_r, 0, 0.01), h.best, Figure(h.told_m)]
            for h in results.homes
        ],
    )


def tracks(results: Results) -> Table:
    header = ["Any clue, %", "The anchor, %", "Within 2 km, %", "Error of a clue, km"]
    return Table(
        ["Observer", *header, "Users followed"],
        [
            [
                each.observer,
                *(Figure(share, 1, 0.01) for share in (each.placed, each.anchors, each.near)),
                Figure(each.error_m, 1, 1000),
                Figure(each.followed),
            ]
            for each in results.tracks
        ],
    )


def membership(results: Results) -> Table:
    return Table(
        ["Layer", "Members", "AUC", "Members exposed", "Outsiders ruled out"],
        [
            [m.layer, round(m.members), *(Figure(n, 2) for n in (m.auc, m.exposed, m.cleared))]
            for m in results.membership
        ],
    )


def all_tables(results: Results) -> dict[str, Table]:
    made = {"claims": claims(results, "paper"), "targets": claims(results, "kdpnode")}
    kinds = costs, risks, attackers, hourly, rings, upkeep, shifts, homes, tracks, membership
    made |= {make.__name__: make(results) for make in kinds}
    return {name: table for name, table in made.items() if table.rows}
