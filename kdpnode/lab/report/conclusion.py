"""Say in plain words what a run found. Every sentence is worked out from the results."""

from collections import Counter
from collections.abc import Iterator
from math import ceil

from kdpnode.lab.claims import title
from kdpnode.lab.report.tables import label
from kdpnode.lab.results import Results, Shifts, SystemResult, Upkeep

WAYS = ("still", "driving")


def conclusion(results: Results) -> list[str]:
    return [
        *unscored(results),
        *_naming(results),
        *_shifts(results),
        *_places(results),
        *break_even(results),
        *_verdicts(results),
    ]


def unscored(results: Results) -> Iterator[str]:
    for system in results.systems:
        if system.score is None:
            yield _no_score(label(system, results.swept), system)
    for each in results.upkeep:
        if each.failed_queries or each.wrong_answers:
            yield f"The cost of {title(each.name)} is not to be trusted: queries failed or erred."
    if results.shifts and not results.shifts.exposures:
        yield _no_score("The run under shifts", results.shifts)


def _no_score(name: str, run: SystemResult | Shifts) -> str:
    cause = f" The first failure was: {run.first_failure}" if run.first_failure else ""
    return (
        f"{name} gets no score: of {run.queries:,} queries, {run.failed_queries:,} failed and "
        f"{run.wrong_answers:,} were answered wrongly.{cause}"
    )


def _listed(items: list[str]) -> str:
    return " and ".join(filter(None, [", ".join(items[:-1]), items[-1]]))


def _percent(share: float) -> str:
    return f"{share:.0%}" if share >= 0.095 else f"{100 * share:.2g}%"


def _naming(results: Results) -> Iterator[str]:
    alike: dict[str, list[str]] = {}
    scored = [(s.score.dr[-1].value, label(s, results.swept)) for s in results.systems if s.score]
    for risk, name in sorted(scored, key=lambda pair: pair[0]):
        alike.setdefault(_percent(risk), []).append(name)
    if alike:
        after = "one query" if results.hours == 1 else f"{results.hours} linked queries"
        risks = "; ".join(f"{risk} for {_listed(names)}" for risk, names in alike.items())
        yield (
            f"After {after}, the chance that the provider names the asker is {risks}. "
            f"A blind guess has {_percent(1 / results.users)}."
        )


def _shifts(results: Results) -> Iterator[str]:
    exposures = results.shifts.exposures if results.shifts else []
    default = [each for each in exposures if each.variant == "default"]
    if default:
        worst = max(default, key=lambda each: each.chance.value)
        control = max(each.chance.value for each in exposures if each.variant != "default")
        yield (
            "While users come and go, the best attacker names the default's asker in "
            f"{_percent(worst.chance.value)} of queries, and a blind guess in "
            f"{_percent(worst.blind.value)}. If devices fetched when asked, it would in "
            f"{_percent(control)}."
        )


def _places(results: Results) -> Iterator[str]:
    if results.homes:
        worst = min(results.homes, key=lambda home: home.error_m.value)
        yield (
            f"A head that watches for a month comes closest to the home of one who {worst.habit}: "
            f"it is {worst.error_m.value:,.0f} m off at the median."
        )
    if results.tracks:
        shares = (f"{_percent(each.near.value)} for {each.observer}" for each in results.tracks)
        yield (
            "The share of the time for which a curious peer knows where another user is, to 2 km, "
            f"is {_listed(list(shares))}."
        )
    if results.membership:
        best = max(results.membership, key=lambda each: each.auc.value)
        yield (
            "Shown a member's track and an outsider's, the provider picks the member at best "
            f"{_percent(best.auc.value)} of the time, with {best.members:.0f} members. "
            "A coin has 50%."
        )


def break_even(results: Results) -> Iterator[str]:
    costs = {each.name: each for each in results.upkeep}
    if atlas := costs.pop("cohort", None):
        for name, rival in costs.items():
            parts = []
            for measure, unit in (("bytes", "bytes"), ("requests", "provider requests")):
                still, driving = (_cheaper(atlas, rival, way, measure) for way in WAYS)
                ways = still if still == driving else f"{still} (driving: {driving})"
                parts.append(f"in {unit} it is {ways}")
            yield f"The atlas beside {title(name)}: {'; '.join(parts)}."


def _cheaper(atlas: Upkeep, rival: Upkeep, way: str, measure: str) -> str:
    def excess(part: str) -> float:
        ours, theirs = (getattr(getattr(each, part), measure).value for each in (atlas, rival))
        return float(ours - theirs)

    if excess(way) <= 0 and excess("query") <= 0:
        return "always cheaper"
    if excess("query") >= 0:
        return "never cheaper" if excess(way) >= 0 else "cheaper only with few queries"
    count = ceil(excess(way) / -excess("query"))
    return f"cheaper from {count:,} {'query' if count == 1 else 'queries'} a day"


def _verdicts(results: Results) -> Iterator[str]:
    for by, whose in (("paper", "the paper's claims"), ("kdpnode", "the default's targets")):
        if counts := Counter(claim.verdict for claim in results.claims if claim.by == by):
            words = {
                "holds": "confirms",
                "fails": "refutes",
                "undecided": "cannot decide",
                "too short": "is too short for",
            }
            found = [f"{words[verdict]} {count}" for verdict, count in counts.most_common()]
            yield f"Of {whose}, this run {_listed(found)}."
