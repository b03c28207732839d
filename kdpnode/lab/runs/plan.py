"""Decide which simulations a run needs, run those that are not finished, and pool them."""

import inspect
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from hashlib import sha256
from pathlib import Path

from msgspec.structs import asdict

from kdpnode import __version__
from kdpnode.errors import BadInput
from kdpnode.lab.claims import judge
from kdpnode.lab.data.datasets import Population, load
from kdpnode.lab.data.walks import HABITS
from kdpnode.lab.experiments import comparison, homes, membership, shifts, tracks, upkeep
from kdpnode.lab.results import Results
from kdpnode.lab.runs.folder import RunFolder
from kdpnode.lab.runs.jobs import Job, Progress, run_jobs
from kdpnode.lab.runs.pooling import joined, pooled
from kdpnode.lab.settings import Settings, varied
from kdpnode.lab.system import Compared

USERS_A_HOME = 10


@dataclass(frozen=True, kw_only=True)
class Plan:
    data: str
    users: int
    hours: int
    seeds: Sequence[int]
    systems: Sequence[type[Compared]]
    sweep: Sequence[Settings]
    experiments: Sequence[str]

    def __post_init__(self) -> None:
        if len({system.name for system in self.systems}) < len(self.systems):
            raise BadInput("two mechanisms have the same name")
        if self.users <= (k := max(settings.k for settings in self.sweep)):
            raise BadInput(f"k is {k}, so the lab needs more than {k} users")
        if len(self.sweep) > 1 and set(self.experiments) != {"comparison"}:
            raise BadInput("a sweep runs the comparison alone; give each setting one value")


def run(
    plan: Plan, folder: RunFolder, workers: int, progress: Progress
) -> tuple[Results, Counter[str]]:
    """Return the results, and the CPU seconds that each simulation took this time."""
    drawn: dict[tuple[int, bool], Population] = {}

    def people(seed: int, always_on: bool = True) -> Population:
        if (seed, always_on) not in drawn:
            progress(f"Drawing {plan.users:,} users from {plan.data}")
            drawn[seed, always_on] = load(
                plan.data, users=plan.users, hours=plan.hours, seed=seed, always_on=always_on
            )
        return drawn[seed, always_on]

    jobs = [(seed, job) for seed in plan.seeds for job in _jobs(plan, seed, partial(people, seed))]
    first = [each for (seed, _), each in drawn.items() if seed == plan.seeds[0]]
    first = first or [people(plan.seeds[0])]
    folder.begin(_fingerprint(plan, list(drawn.values())))
    found = {n: findings for n in range(len(jobs)) if (findings := folder.finished(n))}
    due = {number: job for number, (_, job) in enumerate(jobs) if number not in found}
    cpu_s: Counter[str] = Counter()
    with closing(run_jobs(due, workers, progress)) as finishing:
        for number, done in finishing:
            folder.keep(number, done.findings)
            found[number] = done.findings
            cpu_s[due[number].name] += round(done.cpu_s)
    by_seed = [
        joined([found[number] for number, job in enumerate(jobs) if job[0] == seed])
        for seed in plan.seeds
    ]
    results = Results(
        version=__version__,
        data=first[0].name,
        credit=first[0].credit,
        notes=list({note: None for each in first for note in each.notes}),
        users=plan.users,
        hours=plan.hours,
        seeds=list(plan.seeds),
        settings=plan.sweep[0],
        swept=varied(plan.sweep),
        **asdict(pooled(by_seed)),
    )
    order = [system.name for system in plan.systems]
    results.systems.sort(key=lambda system: order.index(system.name))
    results.claims = [] if results.swept else judge(results)
    folder.write_results(results)
    return results, cpu_s


def _fingerprint(plan: Plan, drawn: Sequence[Population]) -> dict[str, str]:
    arrays = (array for people in drawn for array in (people.lats, people.lons, people.online))
    sources = (Path(inspect.getfile(system)).read_bytes() for system in plan.systems)
    return {
        "kdpnode's version": __version__,
        "--users": str(plan.users),
        "--hours": str(plan.hours),
        "--seed and --seeds": str(list(plan.seeds)),
        "--mechanism": ", ".join(system.name for system in plan.systems),
        "--set": str([settings.values() for settings in plan.sweep]),
        "--experiment": ", ".join(sorted(set(plan.experiments))),
        "the tracks": sha256(b"".join(array.tobytes() for array in arrays)).hexdigest(),
        "the mechanisms' code": sha256(b"".join(sources)).hexdigest(),
    }


def _networks(plan: Plan) -> Iterator[tuple[list[type[Compared]], Settings]]:
    """Group the systems that share a network. One system's parameter repeats no other system."""
    planned: list[tuple[str, Settings]] = []
    for settings in plan.sweep:
        due = [kind for kind in plan.systems if (kind.name, kind(settings).settings) not in planned]
        planned += [(kind.name, kind(settings).settings) for kind in due]
        if sharing := [kind for kind in due if kind.shares_ring]:
            yield sharing, settings
        yield from (([kind], settings) for kind in due if not kind.shares_ring)


def _jobs(plan: Plan, seed: int, people: Callable[..., Population]) -> Iterator[Job]:
    """Yield the longest first."""
    wanted, hours, settings = plan.experiments, plan.hours, plan.sweep[0]
    default = settings.resolved("cohort", {})
    if "comparison" in wanted:
        for kinds, each in _networks(plan):
            work = partial(comparison.run, kinds, people(), each, seed)
            yield Job("+".join(kind.name for kind in kinds), hours, work)
    if "shifts" in wanted:
        yield Job("shifts", hours, partial(shifts.run, people(always_on=False), default, seed))
    if "tracks" in wanted:
        yield Job("tracks", hours, partial(tracks.run, people(), default, seed))
    if "home" in wanted:
        count = max(1, plan.users // USERS_A_HOME)
        work = partial(homes.find_homes, count, default.privacy_radius_m, seed)
        yield Job("home", len(HABITS), work)
    if "upkeep" in wanted:
        for kind in plan.systems:
            if upkeep.is_measured(kind):
                work = partial(upkeep.run, kind, plan.users, settings, seed)
                yield Job(f"upkeep of {kind.name}", upkeep.PHASES, work)
    if "membership" in wanted:
        for members in membership.sizes(plan.users, settings.k):
            work = partial(membership.run, people(), members, default, seed)
            yield Job("membership", len(membership.KINDS) * hours, work)
