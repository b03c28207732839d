"""Can a provider that knows some users' tracks tell which of them are members?

An hour is `ROUND_S`, and a layer's freshness shrinks with it.
"""

from collections.abc import Callable
from math import ceil

import trio
from msgspec.structs import replace

from kdpnode.geometry.grid import Square, level_for
from kdpnode.geometry.sphere import METRES_PER_DEGREE, Box, Point
from kdpnode.identity.charter import ProviderKind, ProviderSpec
from kdpnode.identity.layers import Layer, default_layer
from kdpnode.lab.attacks.membership import rankings
from kdpnode.lab.data.datasets import Population
from kdpnode.lab.data.hourly import HOUR_S
from kdpnode.lab.estimates import auc_of, chance_of
from kdpnode.lab.experiments.stage import staged
from kdpnode.lab.results import Findings, Membership
from kdpnode.lab.settings import Settings
from kdpnode.privacy.anchor import margin_m
from kdpnode.sim.scheduler import run_virtual
from kdpnode.sim.service import NAME

ROUND_S = 30.0
OUTSIDERS = 400
KINDS: tuple[ProviderKind, ...] = ("ogc", "overpass")


def sizes(users: int, k: int) -> list[int]:
    """A small network has most to lose. Half of the users are left to be outsiders."""
    return sorted({max(k, min(members, users // 2)) for members in (2 * k, 10 * k)})


def run(
    people: Population, members: int, settings: Settings, seed: int, tick: Callable[[], None]
) -> Findings:
    hours, users = people.lats.shape
    known = range(min(users, members + OUTSIDERS))
    tracks = [[people.at(hour, user) for hour in range(hours)] for user in known]
    found = []
    for kind in KINDS:
        spec = ProviderSpec(NAME, kind, "http://simulated.invalid")
        layer = default_layer(spec)
        scores, misses = rankings(
            tracks,
            run_virtual(_play, people, members, settings, seed, spec, layer, tick),
            within_m=layer.within_m,
            margin_m=margin_m(settings.privacy_radius_m),
            fresh_hours=ceil(layer.fresh_s / HOUR_S),
        )
        aucs = [auc_of(score[:members], score[members:]) for score in scores]
        exposed = [chance_of(1.0 * (score[:members] > score[members:].max())) for score in scores]
        found.append(
            Membership(
                layer=kind,
                members=float(members),
                auc=max(aucs, key=lambda each: each.value),
                exposed=max(exposed, key=lambda each: each.value),
                cleared=chance_of((misses[members:] > 0).astype(float)),
            )
        )
    return Findings(membership=found)


async def _play(
    people: Population,
    members: int,
    settings: Settings,
    seed: int,
    spec: ProviderSpec,
    layer: Layer,
    tick: Callable[[], None],
) -> list[set[Square]]:
    """Return the squares that the provider was asked for in each hour."""
    scaled = replace(layer, fresh_s=layer.fresh_s / HOUR_S * ROUND_S)
    asked = []
    async with staged(
        people, settings, seed, {"providers": (spec,), "standing": (scaled,)}
    ) as stage:
        await stage.admit(members)
        for hour in range(len(people.lats)):
            ends_at = trio.current_time() + ROUND_S
            await stage.move_all(range(members), hour)
            await trio.sleep_until(ends_at)
            asked.append({_square_of(request.box) for request in stage.service.requests})
            stage.service.requests.clear()
            tick()
    return asked


def _square_of(box: Box) -> Square:
    level = level_for(0.4 * (box.north - box.south) * METRES_PER_DEGREE)
    return Square.at(Point((box.south + box.north) / 2, (box.west + box.east) / 2), level)
