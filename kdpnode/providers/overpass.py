"""Fetch OpenStreetMap places from an Overpass server."""

from functools import partial
from math import inf

import httpx
import msgspec
import trio

from kdpnode.geometry.features import Feature, Selection
from kdpnode.geometry.sphere import Box
from kdpnode.providers.osm import Element, to_feature
from kdpnode.providers.overpass_query import RUN_S, is_possible, query_text
from kdpnode.providers.parsing import off_loop, parse_features
from kdpnode.providers.provider import Busy, Fetched, Places, TooLarge
from kdpnode.providers.replies import MAX_ERROR_BYTES, Reply
from kdpnode.providers.service import MAX_FEATURES, Access, HttpPolicy, Service
from kdpnode.providers.session import open_session
from kdpnode.search.scope import OSM_KEYS, OSM_TAGS, selects

# Public instances ask for 30 s of quiet after a 429.
POLICY = HttpPolicy(accept="application/json", min_wait_s=30)
RECHECK_AREAS_S = 86_400
SMALLEST_SPLIT_DEG = 0.01  # A server that gives up on a square kilometre is itself in trouble.

NO_AREAS = (
    "This Overpass server has no area data, so a large area is missing if its outline is far away, "
    "even if it surrounds you."
)


class _Result(msgspec.Struct):
    elements: list[msgspec.Raw]
    remark: str = ""


_RESULT = msgspec.json.Decoder(_Result)
_ELEMENT = msgspec.json.Decoder(Element)


class OverpassProvider:
    at_once = 1  # Public instances forbid parallel requests.

    def __init__(self, name: str, url: str, access: Access) -> None:
        endpoint = httpx.URL(url).copy_remove_param("data")
        if endpoint.path.rstrip("/") in ("", "/api"):
            endpoint = endpoint.copy_with(path="/api/interpreter")
        self.service = Service(name, endpoint, POLICY, access)
        self._no_areas_until = -inf

    async def fetch(
        self, selection: Selection, box: Box, validator: str | None = None
    ) -> Fetched | None:
        if not is_possible(selection):
            return Fetched(lambda: Places([]))
        areas = trio.current_time() >= self._no_areas_until
        async with open_session(self.service) as session:
            ask = partial(session.request, self.service.root, raise_busy=False)
            reply = await ask(form={"data": query_text(selection, box, areas=areas)})
            if fell_back := areas and _may_lack_areas(reply):
                reply = await ask(form={"data": query_text(selection, box, areas=False)})
        records = await off_loop(self._records, reply, box)
        if fell_back:  # It answered, so only its areas were missing.
            self._no_areas_until, areas = trio.current_time() + RECHECK_AREAS_S, False
        return Fetched(partial(_places, selection, records), None if areas else NO_AREAS)

    def _records(self, reply: Reply, box: Box) -> list[msgspec.Raw]:
        if b"::duplicate_query" in _error_text(reply):
            # It counts identical queries, from any client, for as long as each says it may run.
            raise Busy(RUN_S, f"provider {self.service.name} has just had the same query")
        result = reply.decode(_RESULT)
        # It comes under HTTP 200, with whatever elements had been found by then.
        if "runtime error" in result.remark:
            exhausted = "timed out" in result.remark or "out of memory" in result.remark
            if exhausted and box.north - box.south > SMALLEST_SPLIT_DEG:
                raise TooLarge("the server ran out of time or memory")
            raise reply.complaint("gave up on the query", result.remark)
        if len(result.elements) > MAX_FEATURES:
            raise TooLarge(f"there are more than {MAX_FEATURES:,} places")
        return result.elements


def _error_text(reply: Reply) -> bytes:
    """Return a reply that holds no elements, since a tag's text could pass for an error."""
    return b"" if b'"tags"' in reply.body else reply.body[:MAX_ERROR_BYTES]


def _may_lack_areas(reply: Reply) -> bool:
    """Areas have a dispatcher of their own, and version 0.7.62 does not say which one is off."""
    text = _error_text(reply)
    if b"dispatcher" in text and b"is turned off" in text:
        return True
    return b"open64" in text and b"area" in text and b"::duplicate_query" not in text


def _places(selection: Selection, records: list[msgspec.Raw]) -> Places:
    features, left_out = parse_features(records, partial(_parse, selection))
    return Places(list({feature.id: feature for feature in features}.values()), left_out)


def _parse(selection: Selection, record: msgspec.Raw) -> Feature | None:
    # There is no second test of the box: a server with a regional extract sends shapes in part.
    element = _ELEMENT.decode(record)
    tags = element.tags
    if selection:
        wanted = selects(selection, tags)
    else:
        wanted = any(key in tags for key in OSM_KEYS) or any(
            selects((tag,), tags) for tag in OSM_TAGS if tag[0] in tags
        )
    return to_feature(element) if wanted else None
