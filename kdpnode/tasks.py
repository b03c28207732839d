"""Small ways to wait that trio leaves to its users."""

from collections.abc import Awaitable, Callable, Iterator, Sequence
from math import inf
from typing import Protocol, TypeVar, TypeVarTuple

import trio

T = TypeVar("T")
R = TypeVar("R")
Args = TypeVarTuple("Args")


class Background:
    """Owns the tasks that handlers start. A handler can still run as its node stops."""

    def __init__(self) -> None:
        self._nursery: trio.Nursery | None = None

    async def run(self, *, task_status: trio.TaskStatus[None]) -> None:
        async with trio.open_nursery() as self._nursery:
            try:
                task_status.started()
                await trio.sleep_forever()
            finally:
                self._nursery = None

    def start_soon(self, task: Callable[[*Args], Awaitable[object]], *args: *Args) -> None:
        if self._nursery:
            self._nursery.start_soon(task, *args)


class Alarm:
    """Wakes one loop. Ringing it while the loop is busy ends the loop's next wait at once."""

    def __init__(self) -> None:
        self._rung = False
        self._waiting = trio.lowlevel.ParkingLot()

    def ring(self) -> None:
        if not self._rung:
            self._rung = True
            self._waiting.unpark()

    async def wait(self, at_most_s: float = inf) -> bool:
        """Return whether it rang."""
        if self._rung:
            await trio.lowlevel.checkpoint()
        elif at_most_s == inf:
            await self._waiting.park()
        else:
            with trio.CancelScope(deadline=trio.current_time() + at_most_s):
                await self._waiting.park()
        rang, self._rung = self._rung, False
        return rang


class RateLimit:
    """A token bucket."""

    def __init__(self, per_s: float, burst: float) -> None:
        self._per_s, self._burst = per_s, burst
        self._tokens, self._at = burst, -inf

    def allows(self, now: float) -> bool:
        self._tokens = min(self._burst, self._tokens + (now - self._at) * self._per_s)
        self._at = now
        if self._tokens < 1:
            return False
        self._tokens -= 1
        return True


async def gather(work: Callable[[T], Awaitable[R]], items: Sequence[T]) -> list[R]:
    """Run `work` on all the items at once, and return the results in their order."""
    if len(items) == 1:
        return [await work(items[0])]
    results: dict[int, R] = {}

    async def run(index: int) -> None:
        results[index] = await work(items[index])

    async with trio.open_nursery() as nursery:
        for index in range(len(items)):
            nursery.start_soon(run, index)
    return [results[index] for index in range(len(items))]


async def first_answer(
    ask: Callable[[T], Awaitable[R | None]], items: Sequence[T], head_start_s: float = 0.5
) -> R | None:
    """Return the first result that is not None.

    The items are asked in order, as in RFC 8305. That costs one message if the first is alive, and
    a silent one holds up the next for a moment, not for a whole timeout.
    """
    if len(items) == 1:
        return await ask(items[0])
    answers: list[R] = []
    failed = Alarm()

    async def run(item: T) -> None:
        if (answer := await ask(item)) is None:
            failed.ring()
        else:
            answers.append(answer)
            nursery.cancel_scope.cancel()

    async with trio.open_nursery() as nursery:
        for item in items:
            nursery.start_soon(run, item)
            await failed.wait(head_start_s)
    return answers[0] if answers else None


def backoff(first_s: float, cap_s: float) -> Iterator[float]:
    while True:
        yield first_s
        first_s = min(2 * first_s, cap_s)


class Offload(Protocol):
    """Runs slow work off the event loop: in a thread, or at once in the simulator."""

    def __call__(self, work: Callable[[], R], /) -> Awaitable[R]: ...


class Signal:
    """Wakes all who wait at the moment. Each then looks again at what it is waiting for."""

    def __init__(self) -> None:
        self.count = 0
        self._waiting = trio.lowlevel.ParkingLot()

    def fire(self) -> None:
        self.count += 1
        self._waiting.unpark_all()

    async def wait(self, since: int | None = None) -> None:
        """Return at once if it has fired since `count` was this."""
        if since in (None, self.count):
            await self._waiting.park()
        else:
            await trio.lowlevel.checkpoint()
