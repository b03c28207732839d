"""Fetch a point service, such as a weather forecast, for each grid point in a box."""

from math import inf

import httpx
import msgspec
import trio

from kdpnode.errors import BadInput
from kdpnode.geometry.features import Feature, Selection
from kdpnode.geometry.sphere import Box, Point
from kdpnode.providers.point_grid import count_points, grid_points
from kdpnode.providers.point_services import service_for
from kdpnode.providers.provider import Busy, Fetched, Places, TooLarge
from kdpnode.providers.replies import Reply, conditional_headers
from kdpnode.providers.service import Access, HttpPolicy, Service
from kdpnode.providers.session import FetchSession, open_session
from kdpnode.tiles.lines import encode_line

MAX_POINTS = 32  # Of one box. Squares hold more than two only near the poles.
MAX_POINT_BYTES = 512 * 1024
QUOTA_WAIT_S = 3600  # After Open-Meteo has said that the hour's or the day's calls are used up.

_ANY_JSON = msgspec.json.Decoder()


class PointProvider:
    """Each feature is a grid point, with the service's JSON in its property `data`."""

    def __init__(self, name: str, url: str, access: Access) -> None:
        self._template, self._terms = url, service_for(url)
        self.at_once = self._terms.at_once
        # Redirects may lead anywhere in the folder that all the template's URLs share.
        first, last = (self._url(Point(degrees, degrees)) for degrees in (1, 2))
        shared = first.path.split("/")[:-1]
        while not last.path.startswith("/".join(shared) + "/"):
            shared.pop()
        root = first.copy_with(path="/".join(shared), query=None)
        policy = HttpPolicy(accept="application/json", min_wait_s=self._terms.min_wait_s)
        self.service = Service(name, root, policy, access)
        self._next_call = -inf

    async def fetch(
        self, selection: Selection, box: Box, validator: str | None = None
    ) -> Fetched | None:
        if self._terms.needs_contact and not self.service.access.contact:
            raise self.service.failure(
                "may not be asked without a contact; the owner gives one with "
                "`kdp network set --contact`"
            )
        if count_points(box) > MAX_POINTS:
            raise TooLarge(f"there are more than {MAX_POINTS} grid points")
        points = grid_points(box)
        validators = (validator or "").split("\n")
        if len(validators) != len(points):
            validators = [""] * len(points)
        async with open_session(self.service) as session:
            features: list[Feature] = []
            replies: list[Reply] = []
            for point, known in zip(points, validators, strict=True):
                reply = await self._call(session, point, "" if features else known)
                if features or not known or reply.status != 304:
                    features.append(self._feature(point, reply))
                    replies.append(reply)
            if points and not features:
                return None
            # A box is whole or unchanged, so the points before the first change are asked again.
            for index, point in enumerate(points[: len(points) - len(features)]):
                replies.insert(index, await self._call(session, point, ""))
                features.insert(index, self._feature(point, replies[index]))
        validators = [reply.validator(min_age_s=0) or "" for reply in replies]
        return Fetched(
            lambda: Places(features),
            validator="\n".join(validators) if any(validators) else None,
            fresh_s=max((reply.fresh_s() or 0 for reply in replies), default=0) or None,
        )

    def _url(self, point: Point) -> httpx.URL:
        url = self._template.replace("{lat}", f"{point.lat:g}")
        return httpx.URL(url.replace("{lon}", f"{point.lon:g}"))

    async def _call(self, session: FetchSession, point: Point, validator: str) -> Reply:
        start = max(self._next_call, trio.current_time())
        self._next_call = start + self._terms.interval_s
        await trio.sleep_until(start)
        try:
            reply = await session.request(self._url(point), headers=conditional_headers(validator))
            if len(reply.body) <= MAX_POINT_BYTES:
                return reply
        except Busy as busy:
            if "Hourly" in busy.message or "Daily" in busy.message:
                raise Busy(max(busy.wait_s, QUOTA_WAIT_S), busy.message) from None
            raise
        except TooLarge:
            pass  # A smaller box would hold the same point.
        raise self.service.failure(f"sent more than {MAX_POINT_BYTES >> 10} KiB for one point")

    def _feature(self, point: Point, reply: Reply) -> Feature:
        data = reply.decode(_ANY_JSON)
        if isinstance(data, dict) and data.get("error") is True:
            raise reply.complaint("reported an error")
        feature = Feature(
            geometry={"type": "Point", "coordinates": [point.lon, point.lat]},
            properties={"data": data},
        )
        try:
            encode_line(feature)
        except BadInput as error:
            raise self.service.failure(f"sent a reply that cannot be kept: {error}") from None
        return feature
