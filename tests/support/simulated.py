"""Small simulated networks in the made-up city, for scenario tests."""

import functools
from contextlib import asynccontextmanager

import trio

from kdpnode.files.city import make_city
from kdpnode.schema import Query
from kdpnode.sim.scheduler import run_virtual
from kdpnode.sim.simulation import Setup, simulate
from kdpnode.wire.codec import LENGTH_BYTES, decode_frame

CITY = make_city(0)
CAFES = Query(filter={"category": "cafe"}, within_m=1000, explain=True)


def on_virtual_time(test):
    @functools.wraps(test)
    def run(*args, **kwargs):
        run_virtual(functools.partial(test, *args, **kwargs))

    return run


@asynccontextmanager
async def network(positions, *, seed=0, setup=(), **charter):
    """Yield a settled simulation. `positions` may be a number of homes in the city."""
    charter = {"k": 4, "alpha": 2} | charter
    options = {"places": CITY.places} | dict(setup)
    async with simulate(Setup(seed=seed, charter=charter, **options)) as sim:
        await sim.populate(CITY.homes(positions) if isinstance(positions, int) else positions)
        yield sim


async def ask(sim, device, query=CAFES):
    """Return the device's answer, having checked it against brute force."""
    position = device.node.where()
    answer = await device.node.query(query)
    truth = sim.service.truth(query.filter, position, query.within_m or 50_000, query.nearest)
    assert [feature.id for feature in answer.features] == truth
    return answer


def ring(device, name):
    return next(ring for ring in device.node.rings if ring.state.name == name)


def view(device, name="cohort"):
    return ring(device, name).state.view


def members(sim, device, name="cohort"):
    return [sim.device(member.id) for member in view(device, name).members]


def head(sim, device, name="cohort"):
    return members(sim, device, name)[0]


def plain_member(sim, device, name="cohort"):
    """Return a member of the device's cluster that is neither head nor heir."""
    return members(sim, head(sim, device, name), name)[2:][-1]


def record_messages(sim):
    """Return a list that fills with (sender, receiver, message), as they are before TLS."""
    seen = []

    def tap(sender, receiver, frame):
        seen.append((sim.at(sender), sim.at(receiver), decode_frame(frame[LENGTH_BYTES:])[1]))

    sim.network.taps.append(tap)
    return seen


async def until(condition, within_s=60):
    """Return the virtual seconds that pass before `condition()` holds."""
    began_at = trio.current_time()
    while not condition():
        assert trio.current_time() < began_at + within_s, "the condition never held"
        await trio.sleep(0.02)
    return trio.current_time() - began_at
