"""Judge the paper's claims and this project's own, all by one rule.

A claim holds if its whole confidence interval agrees with it, and fails if the whole interval
disagrees. Otherwise it is undecided. A run that is shorter than a claim does not rule on it.
"""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Literal

from kdpnode.lab.estimates import Chance, Estimate, all_of, below
from kdpnode.lab.results import Claim, Results, Score, Shifts, Verdict

PAPERS = {"mobihide": "MobiHide", "geo": "Geo", "paper": "KDP", "nutpp": "NUTPP-KDP"}
TITLES = PAPERS | {"tor": "Tile through Tor", "offline": "Offline map"}
FAR_SLOWER = 2.0  # What "≪" is taken to mean.
FLAT = 0.1  # DR is flat if it rises by no more than this.
PROTECTS = 0.5  # A system protects while the attacker is wrong more often than right.
# An interval cannot show that two chances are equal, only that they differ by less than this.
OVER_BLIND = 0.01
CAUGHT = 0.9
FULL_HOURS = 48


def title(name: str) -> str:
    return TITLES.get(name, name)


def spread(estimate: Estimate, digits: int = 0) -> str:
    value, low, high = (f"{n:,.{digits}f}" for n in (estimate.value, estimate.low, estimate.high))
    return "none" if not estimate.n else value if low == high else f"{value} ({low}–{high})"


def target_m(results: Results) -> float:
    """Return by how much an attacker is to miss a home: the default's privacy radius."""
    return results.settings.resolved("cohort", {}).privacy_radius_m


def judge(results: Results) -> list[Claim]:
    scores = {system.name: system.score for system in results.systems if system.score}
    claims = [*_on_time(scores), *_on_risk(scores, results.hours)]
    if cohort := scores.get("cohort"):
        text = f"With everyone online, cohort's DR is within {OVER_BLIND} of a blind guess"
        holds = all_of(below(hour, 1 / results.users + OVER_BLIND) for hour in cohort.dr)
        worst = spread(max(cohort.dr, key=lambda hour: hour.value), 3)
        evidence = f"{worst} in the worst hour, against {1 / results.users:.3f}"
        claims.append(_claim("kdpnode", text, holds, evidence))
    if results.shifts:
        claims += _on_shifts(results.shifts, results.hours)
    radius_m = target_m(results)
    for home in results.homes:
        text = f"The home of one who {home.habit} is missed by at least r = {radius_m:,.0f} m"
        evidence = f"the median error is {spread(home.error_m)} m"
        claims.append(_claim("kdpnode", text, below(radius_m, home.error_m), evidence))
    return claims


def _claim(
    by: Literal["paper", "kdpnode"],
    text: str,
    holds: bool | None,
    evidence: str,
    short: bool = False,
) -> Claim:
    verdict: Verdict = "undecided" if holds is None else "holds" if holds else "fails"
    return Claim(by=by, claim=text, verdict="too short" if short else verdict, evidence=evidence)


def _on_time(scores: dict[str, Score]) -> Iterator[Claim]:
    for faster, slower in pairwise(PAPERS):
        if faster in scores and slower in scores:
            a, b, far = scores[faster].mt_ms, scores[slower].mt_ms, slower == "nutpp"
            yield _claim(
                "paper",
                f"MT: {title(faster)} {'≪' if far else '<'} {title(slower)}",
                below(a, b, FAR_SLOWER if far else 1.0),
                f"{spread(a)} against {spread(b)} ms"
                + (f"; ≪ is read as {FAR_SLOWER:g} times or more" if far else ""),
            )


def _course(dr: Sequence[Chance]) -> str:
    hours = sorted({min(hour, len(dr)) for hour in (1, 6, 24, len(dr))})
    return "DR is " + ", ".join(f"{dr[hour - 1].value:.2f} in hour {hour}" for hour in hours)


def _on_risk(scores: dict[str, Score], hours: int) -> Iterator[Claim]:
    if kdp := scores.get("paper"):
        dr = kdp.dr[:FULL_HOURS]
        ceiling = Estimate(dr[0].value + FLAT, dr[0].low + FLAT, dr[0].high + FLAT, dr[0].n)
        holds = all_of([*(below(hour, PROTECTS) for hour in dr), below(dr[-1], ceiling)])
        text = f"DR: KDP stays flat and low for {FULL_HOURS} hours"
        yield _claim("paper", text, holds, _course(dr), hours < FULL_HOURS)
    if geo := scores.get("geo"):
        holds = all_of(below(hour, PROTECTS) for hour in geo.dr[:24])
        yield _claim("paper", "DR: Geo protects for 24 hours", holds, _course(geo.dr), hours < 24)
    if mobihide := scores.get("mobihide"):
        text, dr = "DR: MobiHide's rises as queries add up", mobihide.dr
        yield _claim("paper", text, below(dr[0], dr[-1]), _course(dr), hours < 2)


def _on_shifts(shifts: Shifts, hours: int) -> Iterator[Claim]:
    short = hours < FULL_HOURS
    if shown := [each for each in shifts.exposures if each.variant == "default"]:
        worst = max(shown, key=lambda each: each.chance.value - each.blind.value)
        yield _claim(
            "kdpnode",
            f"Over {FULL_HOURS} hours of shifts, every attacker of the default is within "
            f"{OVER_BLIND} of a blind guess among those online",
            all_of(below(each.chance, each.blind.value + OVER_BLIND) for each in shown),
            f"at most {spread(worst.chance, 4)}, against {worst.blind.value:.4f}",
            short,
        )
    if shown := [each for each in shifts.exposures if each.variant == "on demand"]:
        weakest = min(shown, key=lambda each: each.last_chance.value)
        yield _claim(
            "kdpnode",
            f"In {FULL_HOURS} hours, each of them reaches {CAUGHT} against a variant that fetches "
            "when asked",
            all_of(below(CAUGHT, each.last_chance) for each in shown),
            f"the weakest has {spread(weakest.last_chance, 2)} at an asker's last query",
            short,
        )
