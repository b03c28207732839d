"""Take positions from a phone: OwnTracks' HTTP mode, and GPSLogger's custom URL.

Both apps queue what they could not deliver, and send it again until it succeeds. So a fix that is
not used still gets 200, with the reason in a header.
"""

import logging
import time
from datetime import datetime
from pathlib import Path
from typing import Annotated

import trio
from msgspec import Meta, Struct, field

from kdpnode.api.parameters import from_json, from_text, parameters_of
from kdpnode.api.parser import Request
from kdpnode.api.routing import Response, Routes
from kdpnode.api.served_node import ServedNode
from kdpnode.errors import BadInput
from kdpnode.positions.source import credible
from kdpnode.storage.home import Home
from kdpnode.storage.private import load, save

log = logging.getLogger(__name__)

MAX_AGE_S = 600
MAX_AHEAD_S = 120  # A fix from the future would make all true ones look replayed.
MAX_ERROR_M = 250  # Wi-Fi positions pass, and most from a cell tower do not.

# What GPSLogger's default URL and other servers' instructions call the fields.
_SYNONYMS = {
    "latitude": "lat",
    "longitude": "lon",
    "accuracy": "acc",
    "time": "tst",
    "timestamp": "tst",
}


class _Message(Struct):
    kind: str = field(name="_type")


class Fix(Struct):
    """The fields have OwnTracks' names."""

    lat: float
    lon: float
    tst: Annotated[float, Meta(ge=0)] | Annotated[datetime, Meta(tz=True)]
    acc: Annotated[float, Meta(ge=0)] = 0  # Metres. Both apps give 0 or nothing when unknown.

    @property
    def time(self) -> float:
        return self.tst.timestamp() if isinstance(self.tst, datetime) else self.tst


class _Options(Struct):
    ttl_s: Annotated[float, Meta(gt=0, le=1e9)] | None = None


class _LastFix(Struct):
    time: float
    format: int = 1


def objection(fix: Fix, last_time: float, now: float) -> str | None:
    """Return why a fix must not move the node."""
    if not credible(fix.lat, fix.lon):
        return "it is not a real position"
    if fix.acc > MAX_ERROR_M:
        return f"it may be more than {MAX_ERROR_M} m off"
    if fix.time < now - MAX_AGE_S:
        return f"it is more than {MAX_AGE_S // 60} minutes old"
    if fix.time > now + MAX_AHEAD_S:
        return "it is dated in the future; check both clocks"
    # The last one can be far ahead only if this device's clock has since been set back.
    if fix.time <= last_time <= now + MAX_AHEAD_S:
        return "it is no newer than the last one"
    return None


def phone_routes(node: ServedNode, home: Home) -> Routes:
    phone = _Phone(node, home.path / "last-fix.json")
    return {"/v1/owntracks": {"POST": phone.owntracks}, "/v1/gpslogger": {"POST": phone.gpslogger}}


class _Phone:
    def __init__(self, node: ServedNode, last_fix_file: Path) -> None:
        self._node, self._last_fix_file = node, last_fix_file
        self._in_turn = trio.Lock()
        self._last_objection: str | None = None

    async def owntracks(self, request: Request) -> Response:
        kind = from_json(request.body, _Message, "message").kind if request.body else None
        if kind == "encrypted":
            raise BadInput("clear OwnTracks' encryption key; the proxy's TLS protects the message")
        if kind != "location":
            return _reply("it is not a location")
        return await self._take(from_json(request.body, Fix, "location"), "owntracks", request)

    async def gpslogger(self, request: Request) -> Response:
        given = parameters_of(request.query + b"&" + request.body.strip())
        fields = {_SYNONYMS.get(name, name): value for name, value in given.items() if value}
        return await self._take(from_text(fields, Fix, "fix"), "gpslogger", request)

    async def _take(self, fix: Fix, source: str, request: Request) -> Response:
        ttl_s = from_text(parameters_of(request.query), _Options, "URL").ttl_s
        async with self._in_turn:
            last = load(self._last_fix_file, _LastFix)
            why_not = objection(fix, last.time if last else 0, time.time())
            if why_not is None and (point := credible(fix.lat, fix.lon)):
                await self._node.set_position(point, ttl_s=ttl_s, source=source)
                await trio.to_thread.run_sync(save, self._last_fix_file, _LastFix(fix.time))
            elif why_not != self._last_objection:
                log.info("a fix from %s was not used: %s", source, why_not)
                self._last_objection = why_not
        return _reply(why_not)


def _reply(why_not: str | None) -> Response:
    return Response(b"[]", headers=(("Kdp-Fix", f"ignored; {why_not}" if why_not else "used"),))
