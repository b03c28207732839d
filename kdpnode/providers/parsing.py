"""Turn a reply's records into features one by one, so that a bad record costs only itself."""

from collections.abc import Callable, Iterable
from typing import TypeVar

import msgspec
import trio

from kdpnode.errors import BadInput
from kdpnode.geometry.features import Feature
from kdpnode.providers.provider import Places
from kdpnode.providers.replies import BAD_JSON

MAX_ID_CHARS = 40

T = TypeVar("T")

_ONE_AT_A_TIME: trio.lowlevel.RunVar[trio.CapacityLimiter] = trio.lowlevel.RunVar("parsing")


class _Identified(msgspec.Struct):
    id: str | int | float


async def off_loop(function: Callable[..., T], *arguments: object) -> T:
    """Run in a thread. More than one would be no faster, and would starve the event loop."""
    limiter = _ONE_AT_A_TIME.get(trio.CapacityLimiter(1))
    _ONE_AT_A_TIME.set(limiter)
    return await trio.to_thread.run_sync(function, *arguments, limiter=limiter)


def parse_features(
    records: Iterable[msgspec.Raw], parse: Callable[[msgspec.Raw], Feature | None]
) -> Places:
    """`parse` returns None for a record that is not wanted, and raises for a malformed one."""
    features, left_out = [], []
    for record in records:
        try:
            if feature := parse(record):
                features.append(feature)
        except BadInput as error:
            left_out.append(f"{_name(record)}: {error}")
        except BAD_JSON:
            left_out.append(f"{_name(record)}: it has a member of the wrong type, or broken text")
    return Places(features, tuple(left_out))


def _name(record: msgspec.Raw) -> str:
    try:
        text = str(msgspec.json.decode(record, type=_Identified).id)
    except BAD_JSON:
        return "a feature with no id"
    return "feature " + "".join(filter(str.isprintable, text[:MAX_ID_CHARS]))
