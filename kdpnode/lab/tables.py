"""The results as rows of text, for the terminal and the report."""

from typing import NamedTuple

from kdpnode.lab.claims import title
from kdpnode.lab.results import Results, Scenario, SystemResult
from kdpnode.lab.scores import Estimate

VERDICTS = {
    "paper": {True: "reproduces", False: "does not reproduce", None: "undecided"},
    "kdpnode": {True: "met", False: "missed", None: "undecided"},
}
HABITS = {"online": "whenever online", "arriving": "on arriving"}
VIEWS = {
    "standing": "provider, filter already standing",
    "new": "provider, filter new to the cohort",
    "off": "provider, no standing filters",
    "head": "one curious head",
    "heads": "all heads together",
}


class Table(NamedTuple):
    header: list[str]
    rows: list[list[str]]


def spread(estimate: Estimate, digits: int = 0) -> str:
    value, low, high = (f"{n:,.{digits}f}" for n in (estimate.value, estimate.low, estimate.high))
    return f"{value} ({low}–{high})" if estimate.n else "none"


def label(system: SystemResult, swept: list[str]) -> str:
    values = (f"{name}={getattr(system.settings, name):g}" for name in swept)
    return " ".join([title(system.name), *values])


def _marks(hours: int) -> list[int]:
    return sorted({min(hour, hours) for hour in (1, 6, 24, hours)})


def summary(results: Results) -> list[Table]:
    last = f"DR, hour {results.hours}"
    systems = Table(
        ["System", "MT, ms", "DR, hour 1", last],
        [
            [label(s, results.swept), spread(s.mt_ms), spread(s.dr[0], 3), spread(s.dr[-1], 3)]
            for s in results.systems
        ],
    )
    tables = [systems, claims(results, "paper"), claims(results, "kdpnode")]
    return [table for table in [*tables, *[upkeep(results)] * bool(results.swept)] if table.rows]


def claims(results: Results, by: str) -> Table:
    rows = [[VERDICTS[by][c.holds], c.claim, c.evidence] for c in results.claims if c.by == by]
    return Table(["Verdict", "The paper's claim" if by == "paper" else "Target", "Evidence"], rows)


def costs(results: Results) -> Table:
    return Table(
        ["System", "MT, ms", "MT after a move", "Messages", "KiB", "Provider requests", "Failed"],
        [
            [
                label(s, results.swept),
                spread(s.mt_ms),
                spread(s.mt_moved_ms),
                f"{s.messages.value:,.1f}",
                f"{s.bytes.value / 1024:,.1f}",
                f"{s.provider_requests.value:,.1f}",
                str(s.failed_queries),
            ]
            for s in results.systems
        ],
    )


def risks(results: Results) -> Table:
    marks = _marks(results.hours)
    return Table(
        [
            "System",
            *(f"Hour {hour}" for hour in marks),
            "Without the sender",
            "Error in m, first and last hour",
        ],
        [
            [
                label(s, results.swept),
                *(spread(s.dr[hour - 1], 2 + (s.dr[-1].high < 0.1)) for hour in marks),
                " / ".join(f"{s.dr_without_sender[hour - 1].value:.2f}" for hour in marks),
                f"{s.error_m[0].value:,.0f} / {s.error_m[-1].value:,.0f}",
            ]
            for s in results.systems
        ],
    )


def upkeep(results: Results) -> Table:
    def row(system: SystemResult) -> list[str]:
        counts = system.upkeep
        totals = (counts.moves, counts.resorts, counts.splits, counts.merges, counts.slow_rounds)
        return [label(system, results.swept), *(f"{n:,}" for n in totals), spread(system.mt_ms)]

    header = ["System", "Moves", "Re-sorts", "Splits", "Merges", "Slow rounds", "MT, ms"]
    return Table(header, [row(system) for system in results.systems])


def exposures(scenario: Scenario, hours: int) -> Table:
    marks = _marks(hours)
    return Table(
        ["Asks", "Attacker", "Askers", *(f"Hour {hour}" for hour in marks)],
        [
            [
                HABITS[each.habit],
                VIEWS[each.view],
                str(each.chance[0].n),
                *(spread(each.chance[hour - 1], 3) for hour in marks),
            ]
            for each in scenario.exposures
        ],
    )


def tradeoff(results: Results) -> Table:
    return Table(
        ["k", "r, m", "DR", "Anchor's error, m", "Provider requests", "Probed km²", "KiB"],
        [
            [
                str(s.settings.k),
                f"{s.settings.privacy_radius_m:g}",
                spread(s.dr[-1], 3),
                spread(s.anchor_error_m),
                spread(s.provider_requests, 1),
                spread(s.probed_km2),
                f"{s.bytes.value / 1024:,.1f}",
            ]
            for s in results.tradeoff
        ],
    )


def relay(results: Results) -> Table:
    return Table(
        ["Radius, m", "Size classes", "Guesses the filter", "Blind guess", "Spots a first asking"],
        [
            [
                f"{guess.within_m:,}",
                str(guess.sizes),
                spread(guess.chance, 2),
                f"{1 / guess.filters:.2f}",
                spread(guess.first_told, 2),
            ]
            for guess in results.relay
        ],
    )


def homes(results: Results) -> Table:
    return Table(
        ["Someone who", "Homes", "Median error, m", "Best estimator", "Told the shared noise, m"],
        [
            [h.habit, str(h.error_m.n), spread(h.error_m), h.best, spread(h.told_m)]
            for h in results.homes
        ],
    )
