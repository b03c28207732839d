"""Make trio's scheduler repeatable, and able to freeze a node.

Trio has no public way to do either, so its private names are confined to this file.
"""

import gc
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from math import inf
from typing import Any, TypeVar
from zlib import crc32

import trio
import trio.testing
from trio._core import _run
from trio.lowlevel import Task

T = TypeVar("T")
DEVICE: ContextVar[int] = ContextVar("device")  # The index of the device that a task belongs to.


def run_virtual(main: Callable[..., Awaitable[T]], *args: Any) -> T:
    """Run on a clock that jumps ahead whenever every task is waiting."""
    # Thousands of nodes in one heap make Python's usual collections costly.
    thresholds = gc.get_threshold()
    gc.set_threshold(100_000, 20, 100)
    try:
        return trio.run(main, *args, clock=trio.testing.MockClock(autojump_threshold=0))
    finally:
        gc.set_threshold(*thresholds)
        gc.collect()


class _Order:
    """Stands in for the `Random` with which trio shuffles each batch of runnable tasks.

    A task's rank depends on the seed, the time, its device and its function, and on no other task.
    So adding a task never reorders the rest. Tasks of equal rank run oldest first or newest first.
    """

    def __init__(self, seed: int) -> None:
        self._seed = seed

    def shuffle(self, batch: list[Task]) -> None:
        if len(batch) > 1:
            salt = hash((self._seed, trio.current_time()))
            batch.sort(
                key=lambda task: hash((salt, task.context.get(DEVICE, -1), _number(task.name), 0))
            )
            if salt.bit_count() % 2:
                batch.reverse()

    def random(self) -> float:
        return 0.0


@cache
def _number(name: str) -> int:
    return crc32(name.encode())  # Python's own hash of a string differs between processes.


@contextmanager
def seeded_order(seed: int) -> Iterator[None]:
    """Order runnable tasks by `seed`, with the switch that trio keeps for Hypothesis."""
    runner = _run.GLOBAL_RUN_CONTEXT.runner
    clock: Any = runner.clock

    def jump() -> None:
        # Trio adds a difference to its clock, so one more wake-up would change the rounding.
        if clock.current_time() < (deadline := runner.deadlines.next_deadline()) < inf:
            clock._virtual_base = deadline

    before = _run._ALLOW_DETERMINISTIC_SCHEDULING, _run._r
    _run._ALLOW_DETERMINISTIC_SCHEDULING, _run._r = True, _Order(seed)  # type: ignore[misc, assignment]
    clock._autojump = jump
    try:
        yield
    finally:
        _run._ALLOW_DETERMINISTIC_SCHEDULING, _run._r = before  # type: ignore[misc]
        del clock._autojump


class Freezer(trio.abc.Instrument):
    """Keeps a task and its descendants from running, as SIGSTOP would."""

    def __init__(self) -> None:
        self._held: dict[Task, list[Task]] = {}

    def freeze(self, root: Task) -> None:
        if not self._held:
            trio.lowlevel.add_instrument(self)
        self._held[root] = []
        for task in list(_run.GLOBAL_RUN_CONTEXT.runner.runq):
            self.task_scheduled(task)

    def thaw(self, root: Task) -> None:
        _run.GLOBAL_RUN_CONTEXT.runner.runq.extend(self._held.pop(root))
        if not self._held:
            trio.lowlevel.remove_instrument(self)

    def task_scheduled(self, task: Task) -> None:
        ancestor = task
        while ancestor not in self._held and ancestor.parent_nursery:
            ancestor = ancestor.parent_nursery.parent_task
        if ancestor in self._held:
            _run.GLOBAL_RUN_CONTEXT.runner.runq.remove(task)
            self._held[ancestor].append(task)
