import json
from itertools import pairwise

import pytest
import trio
import trio.testing

from kdpnode.geometry.sphere import Point
from kdpnode.positions.gpsd import follow_gpsd
from kdpnode.positions.source import FRESH_S, LAST_RETRY_S
from tests.support.fixes import following
from tests.support.gpsd import epoch, reserved_port, running_gpsd, write_nmea_log
from tests.support.programs import require
from tests.support.waiting import until


@pytest.fixture
def port():
    with reserved_port() as number:
        yield number


async def test_real_gpsd_is_followed_through_a_late_start_and_a_restart(tmp_path, caplog, port):
    require("gpsd")  # Now, as a nursery would wrap the skip.
    async with following(follow_gpsd, ("127.0.0.1", port)) as reported:
        await until(lambda: "cannot connect" in caplog.text)
        for lat in (-33.875, 48.125):
            log = write_nmea_log(tmp_path / "log", [Point(lat, -70.25)] * 20)
            with running_gpsd(log, port=port):
                await until(lambda lat=lat: lat in reported.lats)
    assert {point for _, point, _ in reported.fixes} == {
        Point(-33.875, -70.25),
        Point(48.125, -70.25),
    }
    assert "33.8" not in caplog.text


def laps(reported):
    return sum(before > after for before, after in pairwise(reported.lats))


async def test_real_gpsd_s_void_and_estimated_fixes_are_passed_over(tmp_path):
    states = [(10, 1, "A"), (20, 0, "N"), (11, 1, "A"), (30, 6, "E"), (12, 2, "D"), (40, 8, "S")]
    log = tmp_path / "log"
    log.write_text(
        "".join(
            epoch(Point(lat, 8), 43_200 + n, quality=quality, mode=mode)
            for n, (lat, quality, mode) in enumerate(state for state in states for _ in range(3))
        )
    )
    with running_gpsd(log, cycle_s=0.005) as address:
        async with following(follow_gpsd, address) as reported:
            await until(lambda: laps(reported) >= 2 and {10, 11, 12} <= set(reported.lats))
    assert set(reported.lats) == {10, 11, 12}


@pytest.fixture
def dialled(monkeypatch):
    """Give each dial an in-memory stream, so that the clock can be virtual."""
    servers = []

    async def dial(host, port):
        client, server = trio.testing.memory_stream_pair()
        servers.append(server)
        return client

    monkeypatch.setattr(trio, "open_tcp_stream", dial)
    return servers


def tpv(**fields):
    message = {"class": "TPV", "device": "a", "mode": 3, "lat": 1, "lon": 8} | fields
    return json.dumps(message).encode() + b"\r\n"


async def test_only_one_receiver_s_measured_fixes_count(dialled, autojump_clock):
    bad = [tpv(mode=1), tpv(lat=91), tpv(lat=0, lon=0), tpv(status=5), tpv(lat="1"), b"\xff{\n"]
    bad += [b'{"class":"TPV","mode":2}\n', b'{"x":' + b"[" * 9000 + b"\n", tpv(**{"class": "GST"})]
    async with following(follow_gpsd, ("127.0.0.1", 1)) as reported:
        await until(lambda: dialled)
        for line in [
            *bad,
            tpv(lat=2),
            tpv(lat=3, device="b"),
            *[b"\n"] * 10,
            tpv(lat=4, device="b"),
        ]:
            await dialled[0].send_all(line)
            await trio.sleep(0.5)
    assert reported.lats == [2, 4]


async def test_a_silent_gpsd_is_dialled_again_and_logged_once(dialled, autojump_clock, caplog):
    async with following(follow_gpsd, ("127.0.0.1", 1)):
        await trio.sleep(1000)
    assert 0 <= len(dialled) - 1000 / (FRESH_S + LAST_RETRY_S) < 5
    assert len(caplog.records) == 1
