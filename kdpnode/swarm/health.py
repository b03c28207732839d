"""Ask a swarm's nodes how they are, until they agree."""

import re
import time
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor

from msgspec import Struct

from kdpnode.client import Client
from kdpnode.errors import KdpError
from kdpnode.ring_check import problems
from kdpnode.schema import LayerStatus, Status
from kdpnode.storage.home import Home

ANSWER_WAIT_S = 5.0
CALLERS = 8  # So that a few frozen nodes do not hold up the rest.


class Health(Struct, frozen=True, kw_only=True):
    statuses: dict[str, Status]  # By the node's name.
    silent: dict[str, str]  # Why a node gave no status, by its name.
    problems: list[str]  # Among those that gave one.

    @property
    def shortfall(self) -> str | None:
        """Say why the provider is asked for nothing new, if the swarm is too small for that."""
        located = [status for status in self.statuses.values() if _has_position(status)]
        if not located:
            return "no node has a position, so queries will be refused"
        # Under `paper` the asker is not one of the k.
        needed = located[0].k + (located[0].mechanism == "paper")
        if len(located) >= needed:
            return None
        return (
            f"queries will be refused, but for tiles already held: with k = {located[0].k} "
            f"they need {needed} nodes with a position, and there are {len(located)}"
        )

    @property
    def unfilled(self) -> dict[str, str]:
        """Say for each node whose atlas is still to fill how far it has come."""
        if self.shortfall:
            return {}
        return {
            name: f"{name} has {layer.progress:.0%} of a layer of `{layer.provider}`"
            + (f": {layer.reason}" if layer.reason else "")
            for name, status in self.statuses.items()
            if _has_position(status)
            for layer in _unfilled_layers(status)
        }

    @property
    def filled_but_for_failures(self) -> bool:
        """Say whether all that the atlases lack is from providers that have reported a failure."""
        return all(
            any(each.name == layer.provider and each.error for each in status.providers)
            for status in filter(_has_position, self.statuses.values())
            for layer in _unfilled_layers(status)
        )

    @property
    def network_faults(self) -> list[str]:
        """Return the rings' problems, and the nodes that lack no tile and yet are not ready."""
        if self.shortfall:
            return self.problems
        return self.problems + [
            f"{name} is not ready: {status.reason}"
            for name, status in self.statuses.items()
            if _has_position(status) and not status.ready and not _unfilled_layers(status)
        ]

    @property
    def faults(self) -> list[str]:
        return [*self.network_faults, *self.unfilled.values()]


def ask(home: Home) -> Status | KdpError:
    try:
        with Client(home, timeout_s=ANSWER_WAIT_S) as client:
            return client.status()
    except KdpError as error:
        return error


def survey(homes: Mapping[str, Home]) -> Health:
    with ThreadPoolExecutor(CALLERS) as pool:
        replies = dict(zip(homes, pool.map(ask, homes.values()), strict=True))
    statuses = {name: reply for name, reply in replies.items() if isinstance(reply, Status)}
    # A name leads to a home and its log, which an id does not.
    named = {status.id: name for name, status in statuses.items()}
    return Health(
        statuses=statuses,
        silent={name: str(reply) for name, reply in replies.items() if name not in statuses},
        problems=[
            re.sub(r"\w+", lambda word: named.get(word[0], word[0]), problem)
            for problem in problems(list(statuses.values()))
        ],
    )


def survey_until(
    homes: Mapping[str, Home], done: Callable[[Health], bool], wait_s: float
) -> Health:
    """Return the first survey that is `done`, or the last that began within `wait_s`."""
    deadline = time.monotonic() + wait_s
    while True:
        began = time.monotonic()
        health = survey(homes)
        if done(health) or not time.monotonic() < deadline:  # click lets NaN through.
            return health
        # Rest for as long as the survey took: the nodes need the same cores to repair.
        time.sleep(min(1.0, max(0.05, time.monotonic() - began)))


def _unfilled_layers(status: Status) -> list[LayerStatus]:
    layers = status.atlas.layers if status.atlas else []
    return [layer for layer in layers if layer.state in ("loading", "waiting")]


def _has_position(status: Status) -> bool:
    return status.position is not None and not status.position.stale
