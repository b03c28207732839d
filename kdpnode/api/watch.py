"""Answer one query again whenever the device moves or the answer changes."""

from contextlib import suppress
from typing import NoReturn

import msgspec
import trio

from kdpnode.api.problems import problem_for
from kdpnode.api.routing import Send
from kdpnode.api.served_node import ServedNode
from kdpnode.errors import KdpError, NoPosition
from kdpnode.schema import Query
from kdpnode.tasks import Alarm

MEDIA_TYPE = "application/x-ndjson"
HEADERS = (("X-Accel-Buffering", "no"),)  # Or nginx holds the lines back.

RECHECK_S = 15.0  # Places close and data ages with no event. Each check also sends a line.
MIN_INTERVAL_S = 0.1


class _Receipt(msgspec.Struct):
    stale: bool = False


class _Content(msgspec.Struct):
    """What makes an answer new. Its ages and timings differ every time."""

    features: msgspec.Raw
    receipt: _Receipt


async def send_answers(node: ServedNode, query: Query, send: Send) -> None:
    """Send each new answer or problem as a line of JSON, and an empty line if nothing is new."""
    changed = Alarm()

    async def follow_changes(*, task_status: trio.TaskStatus[None]) -> NoReturn:
        task_status.started()
        while True:
            await node.changed()
            changed.ring()

    async with trio.open_nursery() as nursery:
        await nursery.start(follow_changes)
        last = None
        while True:
            line, content = await _answer(node, query)
            await send(b"\n" if content == last else line + b"\n")
            last = content
            await trio.sleep(MIN_INTERVAL_S)
            await changed.wait(RECHECK_S)


async def _answer(node: ServedNode, query: Query) -> tuple[bytes, object]:
    position = None
    if query.near is None and query.along is None:
        with suppress(NoPosition):
            position = node.where()
    try:
        line = (await node.query_json(query)).replace(b"\n", b"")
    except KdpError as error:
        return msgspec.json.encode(problem_for(error)), error.slug
    return line, (position, msgspec.json.decode(line, type=_Content))
