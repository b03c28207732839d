"""Neither queries nor positions change what is sent: two runs are compared byte for byte."""

from functools import partial
from random import Random

import pytest
import trio

from kdpnode.atlas.device.reader import Reader
from kdpnode.errors import KdpError
from kdpnode.geometry.sphere import Disc, travel
from kdpnode.privacy.cohort import Cohort
from kdpnode.schema import Near, Query
from kdpnode.sim.network import unequal_link
from kdpnode.sim.scheduler import run_virtual
from kdpnode.sim.service import Capacity
from kdpnode.sim.simulation import Setup, simulate
from tests.support.atlases import default_layer
from tests.support.simulated import CITY

QUERIES = [
    Query(filter={"category": "cafe"}, within_m=1000, explain=True),
    Query(filter={"category": "observatory"}, nearest=2),
    Query(filter={"name": "Nobody's"}, within_m=50_000),
    Query(near=Near(0, 1), within_m=500),  # Beyond the atlas.
    Query(where=["category=cafe|bank", "name~elm", "shop!=*", "name=*"], within_m=2000),
    Query(text="food or pharmcy", nearest=3, describe=True),
    Query(text="zeppelin", within_m=500, describe=True),
    Query(open_at="now", within_m=500, max_age_s=20),
    Query(along={"type": "LineString", "coordinates": [[-41.5, 36.5], [-41.4, 36.5]]}, nearest=2),
]


async def record(*, asking=False, wandering=False):
    """Play one story: loading, moves, a jump, a damaged tile, a dead head and a refresh."""
    seen, outcomes, random = [], set(), Random(1)
    setup = Setup(
        seed=3,
        places=CITY.places,
        charter={"k": 3, "alpha": 2, "standing": default_layer(fresh_s=60, within_m=20_000)},
        link=unequal_link,
        provider=Capacity(delay_s=0.5, slots=1, failure_share=0.2),
    )

    async def ask(device):
        while True:
            await trio.sleep(random.expovariate(0.3))
            try:
                if random.random() < 0.1:
                    await device.node.categories(None, None)
                    await device.node.in_box("places", None, 0, 5)
                outcomes.add(bool((await device.node.query(random.choice(QUERIES))).features))
            except KdpError as error:
                outcomes.add(error.slug)

    def move(device, to):
        # The middle of the device's own cell, or a point up to 900 m from it.
        device.node.move(to)
        anchors = device.node.mechanism._context.anchors
        middle = anchors.grid.centre(anchors.cell)
        device.node.move(travel(middle, device.index, 900 if wandering else 0))

    async with simulate(setup) as sim:
        sim.network.taps.append(lambda *frame: seen.append((sim.wall_time(), *frame)))
        homes = CITY.homes(18)
        for home in homes[:9]:
            device = await sim.add(None)
            move(device, home)
            if asking:
                device.life.start_soon(ask, device)
            await trio.sleep(0.5)
        for device, home in zip(sim.devices, homes[9:], strict=True):
            await trio.sleep(3)
            move(device, home)
        move(sim.devices[4], travel(CITY.centre, 1, 200_000))
        files = sim.devices[5].folders["atlas"].files
        files.update({name: b"damaged" for name in files if name.endswith(".part")})
        await trio.sleep(10)
        sim.crash(sim.devices[0])
        await trio.sleep(45)
        began_at = sim.service.requests[0].at
        seen += [(round(r.at - began_at, 6), *r[1:]) for r in sim.service.requests]
    return seen, outcomes


def run(**options):
    return run_virtual(partial(record, **options))


@pytest.fixture(scope="module")
def quiet():
    seen, _ = run()
    assert len(seen) > 1000
    return seen


def test_queries_change_no_byte_and_no_instant_on_any_link_or_at_the_provider(quiet):
    seen, outcomes = run(asking=True)
    assert outcomes >= {True, "beyond-atlas"}
    assert seen == quiet


def test_nor_do_positions_under_the_same_anchors(quiet):
    assert run(asking=True, wandering=True)[0] == quiet


def test_the_comparison_sees_a_query_that_only_hastens_a_check(quiet, monkeypatch):
    read = Reader.read

    async def hasty(self, *args):
        self._atlas.subscription.alarm.ring()
        return await read(self, *args)

    monkeypatch.setattr(Reader, "read", hasty)
    assert run(asking=True)[0] != quiet


def test_the_comparison_sees_an_atlas_that_is_centred_on_the_position(monkeypatch):
    show = Cohort.show

    def centred(self, position):
        anchor = show(self, position)
        self.atlas.areas = [
            a._replace(disc=Disc(position, a.disc.radius_m)) for a in self.atlas.areas
        ]
        return anchor

    monkeypatch.setattr(Cohort, "show", centred)
    assert run(wandering=True)[0] != run()[0]
