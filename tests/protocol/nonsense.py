"""Hand simulated nodes well-typed but senseless messages, as requests and as replies.

Wholly random messages would be turned away at the first check, so most values are drawn from the
live network: real ids, views, manifests and subscriptions, with a few fields changed.
"""

import signal
from contextlib import contextmanager, suppress
from functools import cache, partial
from math import inf, nan
from random import Random
from typing import NamedTuple

import msgspec
import trio
from hypothesis import strategies as st
from msgspec import inspect
from msgspec.structs import replace

from kdpnode.errors import KdpError
from kdpnode.geometry.features import Feature
from kdpnode.geometry.grid import Square
from kdpnode.geometry.sphere import Point
from kdpnode.schema import Query
from kdpnode.sim.scheduler import run_virtual
from kdpnode.sim.service import NAME
from kdpnode.sim.simulation import Setup, simulate
from kdpnode.transport.channel import CallFailed
from kdpnode.wire.codec import LENGTH_BYTES, ProtocolError, decode_frame, pack, unpack
from kdpnode.wire.rings import View
from kdpnode.wire.tiles import LayerName
from tests.support.messages import MESSAGES

DEVICES = 8
CAFE = Feature(id=1, geometry={"type": "Point", "coordinates": [116.4, 39.9]}, properties={})
AFTERMATH_S = 12
# Runs that do not spin stay under a tenth of this.
MAX_TASK_STEPS = 100_000
MAX_CPU_S = 30

type_info = cache(inspect.type_info)


class Step(NamedTuple):
    kind: str
    as_reply: bool  # If so, the sender's next reply to a call of this kind is senseless.
    sender: int
    receiver: int
    seed: int


# Views do the most harm, so the messages that carry one, or are answered with one, come oftener.
_KINDS = sorted(MESSAGES) + 2 * ["Publish", "Publish", "Merge", "Join", "Ping", "Describe", "Find"]
_devices = st.integers(0, DEVICES - 1)
_steps = st.builds(
    Step, st.sampled_from(_KINDS), st.booleans(), _devices, _devices, st.integers(0, 9999)
)
scripts = st.lists(_steps, min_size=10, max_size=60)
mechanisms = st.sampled_from(["cohort", "paper"])


class Inventor:
    """Makes values of any wire type, out of `samples` where it can."""

    def __init__(self, random, samples=()):
        self.random = random
        self._known = {}
        self._learn(
            (
                *samples,
                LayerName(NAME, ()),
                Square(2, 0, 0),
                Point(90, 180),
                bytes(16),
                b"\xff" * 16,
            )
        )

    def _learn(self, value):
        if isinstance(value, tuple):
            for item in value:
                self._learn(item)
        else:
            self._known.setdefault(type(value), {})[value] = None
            if isinstance(value, msgspec.Struct):
                self._learn(msgspec.structs.astuple(value))

    def invent(self, kind, like=None):
        """Return a `kind` that survives the decoder. `like` is one to stay close to."""
        while True:
            with suppress(ProtocolError, ValueError):
                return unpack(pack(self._struct(type_info(kind), like)), kind)

    def _struct(self, info, like=None):
        like = like or self._sample(info.cls)
        if like is None or self.random.random() < 0.1:
            return info.cls(*(self._value(field.type) for field in info.fields))
        choice = self.random.choice
        changed = [
            field
            for field in info.fields
            if self.random.random() < choice([1, 3]) / len(info.fields)
        ]
        return replace(
            like, **{f.name: self._value(f.type, getattr(like, f.name)) for f in changed}
        )

    def _sample(self, kind, fits=lambda _: True):
        return self.random.choice([v for v in self._known.get(kind, ()) if fits(v)] or [None])

    def _value(self, info, old=None):
        choice, often = self.random.choice, self.random.random() < 0.8
        match info:
            case inspect.StructType() if info.cls is Square:
                near = (old or self._sample(Square)).centre
                return (often and self._sample(Square)) or Square.at(near, choice([2, 7, 9, 22]))
            case inspect.StructType():
                return self._struct(info, old)
            case inspect.UnionType():
                return self._value(choice(info.types))
            case inspect.LiteralType():
                return choice(info.values)
            case inspect.NoneType():
                return None
            case inspect.BoolType():
                return choice([False, True])
            case inspect.IntType():
                return choice([0, 1, 2, 64, 1000, (old or 0) + 1, 10**6, info.le or 1 << 62])
            case inspect.FloatType():
                return choice([0.0, -1.0, 1e-300, 40.0, 890.0, info.le or 1e308, inf, nan])
            case inspect.StrType():
                return (often and self._sample(str)) or choice(["", "\x1b[2J\n", "é" * 60])
            case inspect.BytesType():
                sizes = range(info.min_length or 0, (info.max_length or 64) + 1)
                known = often and self._sample(bytes, lambda value: len(value) in sizes)
                return known or self.random.randbytes(choice(sizes[:100]))
            case inspect.TupleType():
                return tuple(self._value(item) for item in info.item_types)
            case inspect.VarTupleType() | inspect.ListType():
                kept = choice([0, 0.5, 1])
                items = [item for item in old or () if self.random.random() < kept]
                items += [self._value(info.item_type) for _ in range(choice([0, 0, 0, 1, 2, 5]))]
                self.random.shuffle(items)
                return tuple(items[: info.max_length])
        raise NotImplementedError(info)


class Spinning(Exception):
    """A node is busy without end."""


class _StepLimit(trio.abc.Instrument):
    def __init__(self):
        self.steps = 0
        self.scope = trio.CancelScope()

    def before_task_step(self, task):
        self.steps += 1
        if self.steps == MAX_TASK_STEPS:
            self.scope.cancel()


@contextmanager
def _cpu_limit():
    """A loop that never yields can be broken only from a signal handler."""

    def interrupt(*_):
        raise Spinning(f"the run took {MAX_CPU_S} s of CPU")

    before = signal.signal(signal.SIGVTALRM, interrupt)
    signal.setitimer(signal.ITIMER_VIRTUAL, MAX_CPU_S, 1)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, before)


def play(script, mechanism):
    """Raise if a node crashes or spins, or sends a frame that its peers could not read."""

    async def main():
        limit = _StepLimit()
        trio.lowlevel.add_instrument(limit)
        with limit.scope:
            await _play(script, mechanism)
            return limit.steps
        raise Spinning(f"the run took {MAX_TASK_STEPS} task steps")

    with _cpu_limit():
        return run_virtual(main)


async def _play(script, mechanism):
    setup = Setup(seed=1, places=[CAFE], charter={"k": 2, "alpha": 2, "mechanism": mechanism})
    async with simulate(setup) as sim:
        frames = []
        sim.network.taps.append(lambda _, __, frame: frames.append(frame))
        await sim.populate([Point(39.9 + i / 300, 116.4) for i in range(DEVICES)])
        await trio.sleep(2)
        # The last honest message of each kind, so that a senseless one can name real tiles.
        honest = (decode_frame(frame[LENGTH_BYTES:])[1] for frame in frames)
        sim.samples = list({type(message): message for message in honest}.values())
        lies = [_lie_on_demand(device, sim) for device in sim.devices]
        for step in script:
            sender, receiver = sim.devices[step.sender], sim.devices[step.receiver]
            if step.as_reply:
                lies[step.sender][step.kind] = step.seed
            else:
                sender.life.start_soon(_send, sender, receiver, _request(step, sim))
            receiver.life.start_soon(_use, receiver.node, step.seed)
            await trio.sleep(step.seed % 4 / 5)
        await trio.sleep(AFTERMATH_S)
        await sim.statuses()
    for frame in frames:
        decode_frame(frame[LENGTH_BYTES:])


def _inventor(seed, device, sim):
    """Draw mostly on what one device believes, so that a message often concerns it."""
    random = Random(seed)
    rings = [*device.node.rings, *random.choice(sim.devices).node.rings[:1]]
    return Inventor(random, [*sim.samples, *(ring.state.view for ring in rings if ring.state.view)])


def _request(step, sim):
    sender, receiver = sim.devices[step.sender], sim.devices[step.receiver]
    inventor = _inventor(step.seed, receiver if step.seed % 3 else sender, sim)
    request = inventor.invent(MESSAGES[step.kind])
    random = inventor.random
    if hasattr(request, "view") and random.random() < 0.7:
        ring = random.choice((sender if step.kind == "Merge" else receiver).node.rings)
        view = inventor.invent(View, ring.state.view)
        view = replace(view, term=view.term + (view.term < 1000))  # Or it is simply stale.
        if (entry := view.member(receiver.id)) and random.random() < 0.5:  # Make it the head.
            others = [m for m in view.members if m != entry and random.random() < 0.5]
            view = replace(view, members=(entry, *others))
        request = replace(request, ring=ring.state.name, view=view)
    return request


def _lie_on_demand(device, sim):
    """Return a table: for each kind of call in it, the device's next reply is senseless."""
    lies, peers = {}, device.node.peers

    def reply(link, honest, kinds, serial, message):
        seed = lies.pop(kinds.pop(serial, None), None) if serial else None
        honest(serial, message if seed is None else _reply(message, _inventor(seed, device, sim)))

    def tamper(link):
        kinds, dispatch = {}, link._dispatch

        def note(link, serial, request):
            kinds[serial] = type(request).__name__
            dispatch(link, serial, request)

        link._dispatch, link.reply = note, partial(reply, link, link.reply, kinds)

    for link in peers.links():
        tamper(link)
    peers.on_linked.append(tamper)
    return lies


def _reply(honest, inventor):
    chance = inventor.random.random()
    if chance < 0.7 and honest.__struct_fields__:
        return inventor.invent(type(honest), honest)
    return inventor.invent(View if chance < 0.85 else inventor.random.choice([*MESSAGES.values()]))


async def _send(sender, receiver, request):
    if sender is not receiver:
        with suppress(CallFailed):
            await sender.node.peers.call(receiver.node.peers.contact, request, object)


async def _use(node, seed):
    """Keep the node busy as its owner would, so that it makes calls of every kind."""
    with suppress(KdpError):
        if seed % 5 == 0:
            node.move(Point(39.9 + seed % 97 / 3000, 116.4))
        await node.status()
        await node.query(Query(within_m=1000, nearest=seed % 3 or None, explain=True))
