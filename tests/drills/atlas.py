"""The atlas at full size, in the simulator: `python -m tests.drills.atlas [NAME ...]`.

Each story prints its figures, and fails if one is past its limit.
"""

import logging
import statistics
from collections import Counter
from random import Random

import click
import trio

from kdpnode.files.city import make_city
from kdpnode.schema import Query
from kdpnode.sim.network import AccessLink
from kdpnode.sim.scheduler import run_virtual
from kdpnode.sim.service import Capacity
from kdpnode.sim.tile_liars import KEEPER_LIES
from tests.support import audits
from tests.support.atlases import (
    INLAND,
    TOWN,
    asked_boxes,
    cities,
    filled,
    keepers,
    place,
    scattered,
    states,
    stored_bytes,
    traffic,
)
from tests.support.simulated import ask, head, network

CITY_OF_35_000 = scattered(INLAND, 35_000, 25_000)
RECORD_BYTES = 22 + 52  # What TLS, TCP and IPv4 add to a frame.


async def load():
    """The provider's load, from one cohort to twenty-five in one city."""
    city = make_city(0)
    async with network(city.homes(6), k=5, alpha=6, setup={"places": city.places}) as sim:
        await filled(sim)
        first, random = len(sim.service.requests), Random(0)
        while (cohorts := len({head(sim, device) for device in sim.devices})) < 25:
            await sim.populate([city.spot(random) for _ in range(20)])
        await filled(sim)
        boxes = asked_boxes(sim.service.requests)
        print(
            f"1 cohort: {first} requests. {cohorts} cohorts of {len(sim.devices)} nodes: "
            f"{boxes.total()} in all, for {len(boxes)} squares."
        )
        assert boxes.total() <= 1.5 * first
        for _ in range(3):
            for victim in {keepers(sim)[0], head(sim, random.choice(sim.live))}:
                sim.crash(victim)
            await sim.settle()
        await filled(sim)
        again = len(sim.service.requests) - boxes.total()
        print(f"After three keepers and three heads were killed: {again} more.")
        assert not again


async def slow_links():
    """Twenty-two members on links of 150 ms and 1 Mbit/s."""
    setup = {"places": CITY_OF_35_000, "link": AccessLink(0.15, 1e6, 1e6)}
    async with network([None] * 22, k=20, alpha=6, setup=setup) as sim:
        ring, began_at = head(sim, sim.devices[0]).node.cohort.ring, trio.current_time()
        for device, home in zip(sim.devices, TOWN.homes(22), strict=True):
            device.node.move(home)
        while any(states(device) != ["complete"] for device in sim.devices):
            assert len(ring.head.leased()) == 22, "a member lost its lease"
            await trio.sleep(1)
        size = stored_bytes(sim.devices[0])
        print(
            f"All atlases of {size / 1e6:.1f} MB full after {trio.current_time() - began_at:.0f} s."
        )
        for device in sim.devices:
            await ask(sim, device)

        await trio.sleep(60)
        bytes_of, frames = traffic(sim), Counter()
        sim.network.taps.append(lambda *ends: frames.update(map(sim.at, ends[:2])))
        await trio.sleep(3600)
        busy = {*keepers(sim), *(head(sim, d, n) for d in sim.devices for n in ("place", "cohort"))}
        idle = [device for device in sim.devices if device not in busy]
        rates = sorted(bytes_of[device] / 3600 for device in idle)
        wired = sorted((bytes_of[d] + RECORD_BYTES * frames[d]) / 3600 for d in idle)
        print(
            f"An idle member, over an hour with a refresh: {statistics.median(rates):.0f} bytes a "
            f"second in and out, at most {rates[-1]:.0f}. With TLS, TCP and IP: "
            f"{statistics.median(wired):.0f}, at most {wired[-1]:.0f}."
        )
        assert rates[-1] < 100

        sim.service.put(place("new", idle[0].node.where(), category="cafe"))
        await trio.sleep_until(sim.service.requests[-1].at + 3400)
        bytes_of.clear()
        await trio.sleep(120)
        assert (await ask(sim, idle[0])).features[0].id == "new"
        most = max(bytes_of[device] for device in idle)
        print(f"One changed place, with the whole refresh: at most {most / 1024:.0f} KiB.")
        assert most < 64 << 10


async def providers():
    """Members in twenty-four cities, and providers that are serial, slow or failing."""
    centres = cities(24)
    places = [p for n, centre in enumerate(centres) for p in scattered(centre, 300, 5000, n)]
    kinds = {
        "serial": Capacity(delay_s=0.5, slots=1),
        "12 s each": Capacity(delay_s=12),
        "serial and 12 s each": Capacity(delay_s=12, slots=1),
        "failing a fifth": Capacity(failure_share=0.2),
    }
    for kind, capacity in kinds.items():
        setup = {"places": places, "provider": capacity}
        async with network(centres, k=20, alpha=6, setup=setup) as sim:
            first_head = head(sim, sim.devices[0])
            await filled(sim, within_s=3600, step_s=5)
            took_s = trio.current_time() - sim.service.requests[0].at
            for device in sim.devices:
                assert (await ask(sim, device, Query(nearest=3))).features
            boxes = asked_boxes(sim.service.requests)
            print(
                f"{kind}: full in {took_s:.0f} s; {boxes.total()} requests, {len(boxes)} squares."
            )
            assert head(sim, sim.devices[0]) is first_head


def _summary(loads):
    return f"Load: {statistics.mean(loads):.2f}, at most {max(loads):.2f}."


async def honest_keepers(seeds=200):
    """Data that really changes, and nobody is accused."""
    loads = [(await audits.honest_story(seed, periods=6)).load for seed in range(seeds)]
    print(f"Nobody accused in {seeds} seeds. {_summary(loads)}")


async def lying_keepers(seeds=36):
    """A keeper that adds, drops or moves places, with data that stands still or changes."""
    lies = list(KEEPER_LIES)
    found = [
        await audits.liar_story(seed, lies[seed // 12 % 3], periods=10) for seed in range(seeds)
    ]
    refreshes, loads = [each.refreshes_to_find for each in found], [each.load for each in found]
    print(
        f"Refreshes from the first lie until it is found, and in how many seeds: "
        f"{sorted(Counter(refreshes).items())}. {_summary(loads)}"
    )
    assert max(refreshes) <= 3


STORIES = {
    story.__name__.replace("_", "-"): story
    for story in (load, slow_links, providers, honest_keepers, lying_keepers)
}


@click.command(help=__doc__)
@click.argument("names", nargs=-1, type=click.Choice(list(STORIES)))
def main(names):
    logging.disable(logging.WARNING)
    for name in names or STORIES:
        click.secho(STORIES[name].__doc__, bold=True)
        run_virtual(STORIES[name])


if __name__ == "__main__":
    main()
