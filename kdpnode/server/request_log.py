"""Record all that a provider is asked, one line of JSON for each request."""

from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import BinaryIO
from urllib.parse import parse_qsl

import msgspec

from kdpnode.api.http import Handler, Request, Response
from kdpnode.errors import KdpError


class LoggedRequest(msgspec.Struct):
    time: str
    client: str
    path: str
    bbox: list[float] | None = None
    filter: dict[str, str] = {}  # Every parameter but `bbox`, `limit`, `offset` and `f`.
    offset: int = 0
    count: int = 0  # Features sent.
    status: int = 200


class _Page(msgspec.Struct, rename="camel"):
    number_returned: int = 0


def read_log(path: Path) -> list[LoggedRequest]:
    whole_lines = path.read_bytes().rpartition(b"\n")[0]
    return msgspec.json.Decoder(LoggedRequest).decode_lines(whole_lines)


def logged(handler: Handler, log: BinaryIO) -> Handler:
    async def handle(request: Request) -> Response:
        entry = _entry(request)
        try:
            response = await handler(request)
        except KdpError as error:
            entry.status = error.status
            raise
        else:
            entry.status = response.status
            if response.body:
                entry.count = msgspec.json.decode(response.body, type=_Page).number_returned
            return response
        finally:
            # Before the reply, so that whoever has a tile finds its request in the log.
            log.write(msgspec.json.encode(entry) + b"\n")

    return handle


def _entry(request: Request) -> LoggedRequest:
    others = dict(parse_qsl(request.query.decode(errors="replace"), keep_blank_values=True))
    entry = LoggedRequest(datetime.now(UTC).isoformat(), request.client, request.path)
    bbox, offset, *_ = (others.pop(name, "") for name in ("bbox", "offset", "limit", "f"))
    entry.filter = others
    with suppress(ValueError):
        entry.bbox = [float(number) for number in bbox.split(",")]
    with suppress(ValueError):
        entry.offset = int(offset)
    return entry
