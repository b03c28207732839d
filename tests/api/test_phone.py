"""Positions from OwnTracks and GPSLogger."""

import json
import logging
import time
from datetime import UTC, datetime
from urllib.parse import quote

import pytest

from kdpnode.api.http import Request
from kdpnode.api.phone import phone_routes
from tests.api.served import exchange, request


def location(ago_s=0, **changes):
    message = {"_type": "location", "tid": "JJ", "batt": 80, "lat": 60.1712, "lon": 24.9456}
    return json.dumps(message | {"acc": 12, "tst": int(time.time()) - ago_s} | changes).encode()


async def post(api, body, target="/v1/owntracks"):
    return await exchange(api, request("POST", target, body))


async def test_a_newer_fix_moves_the_node_and_a_replay_does_not(api):
    first = location(ago_s=30)
    assert (await post(api, first)).json == []
    await post(api, location(lat=61.0), "/v1/owntracks?u=jane&d=phone&ttl_s=900")
    assert "no newer" in (await post(api, first)).headers["kdp-fix"]

    after_restart = phone_routes(api.node, api.home)["/v1/owntracks"]["POST"]
    await after_restart(Request("POST", "/v1/owntracks", b"", {}, first))
    assert api.node.moves == [(60.1712, 24.9456, None), (61, 24.9456, 900)]


@pytest.mark.parametrize(
    ("changes", "why"),
    [
        ({"ago_s": 3600}, "minutes old"),
        ({"ago_s": -3600}, "future"),
        ({"acc": 1500}, "m off"),
        ({"lat": 0, "lon": 0}, "not a real position"),
        ({"lat": 160.1712}, "not a real position"),
        ({"_type": "waypoint"}, "not a location"),
    ],
)
async def test_a_doubtful_fix_is_acknowledged_and_not_used(api, changes, why, caplog):
    caplog.set_level(logging.INFO)
    reply = await post(api, location(**changes))
    assert (reply.status, reply.json) == (200, []) and why in reply.headers["kdp-fix"]
    assert api.node.moves == []
    assert "1712" not in caplog.text
    assert (await post(api, location())).headers["kdp-fix"] == "used"


async def test_an_empty_message_passes_and_an_encrypted_one_is_explained(api):
    assert (await post(api, b"")).status == 200
    reply = await post(api, b'{"_type": "encrypted", "data": "AAAA"}')
    assert "encryption key" in reply.json["detail"]


@pytest.mark.parametrize(
    ("target", "body"),
    [
        ("", "lat=-33.5&lon=151.5&acc=8.0&timestamp={seconds}"),
        ("", "latitude=-33.5&longitude=151.5&accuracy=0.0&battery=80&time={iso}"),
        ("?lat=-33.5&longitude=151.5&time={iso}&s=0.0", ""),
    ],
)
async def test_gpslogger_may_name_its_fields_in_the_usual_ways(api, target, body):
    now = datetime.now(UTC)
    times = {"seconds": int(now.timestamp()), "iso": quote(f"{now:%Y-%m-%dT%H:%M:%S}.000Z")}
    await post(api, body.format(**times).encode(), f"/v1/gpslogger{target.format(**times)}")
    assert api.node.moves == [(-33.5, 151.5, None)]


async def test_a_fix_without_a_time_is_refused(api):
    assert (await post(api, b"lat=-33.5&lon=151.5", "/v1/gpslogger")).problem == "bad-request"
    assert api.node.moves == []
