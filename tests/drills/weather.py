"""Check every simulated device's weather, and count the calls that one city costs the service.

python -m tests.drills.weather [--nodes 200] [-k 20] [--hours 0.1] [--devices FILE]

To count a whole day's calls, give --hours 25, and few nodes.
"""

import argparse
from bisect import bisect
from collections import defaultdict
from contextlib import contextmanager
from functools import partial
from itertools import pairwise
from pathlib import Path
from statistics import fmean
from unittest.mock import patch

import httpx
import msgspec
import trio

from kdpnode.files.city import make_city
from kdpnode.files.devices import read_devices
from kdpnode.geometry.sphere import Point, distance_m
from kdpnode.identity.charter import ProviderSpec
from kdpnode.providers.point_services import SHORT_NAMES
from kdpnode.providers.registry import make_provider
from kdpnode.sim.scheduler import run_virtual
from kdpnode.sim.simulation import Setup, simulate
from tests.support.weather import open_meteo_forecast, temperature, this_hour

SPEC = ProviderSpec(
    "sky",
    "point",
    SHORT_NAMES["open-meteo"].replace("https://api.open-meteo.com", "http://127.0.0.1"),
)


@contextmanager
def simulated_open_meteo():
    """Give simulated nodes the real provider, with no socket. Yield a list of (time, lat, lon)."""
    calls = []

    def respond(request):
        lat, lon = (request.url.params[name] for name in ("latitude", "longitude"))
        calls.append((trio.current_time(), lat, lon))
        body = open_meteo_forecast(float(lat), float(lon), this_hour(), request.url.params)
        body["generationtime_ms"] = len(calls)  # No two replies are the same.
        return httpx.Response(200, stream=httpx.ByteStream(msgspec.json.encode(body)))

    with (
        patch("httpx.AsyncHTTPTransport", lambda **_: httpx.MockTransport(respond)),
        patch("kdpnode.sim.simulation.Connection", lambda *_: make_provider(SPEC)),
    ):
        yield calls


def check_weather(answer, position):
    row, column = round(position.lat * 20), round(position.lon * 20)
    around = [Point((row + y) / 20, (column + x) / 20) for y in (-1, 0, 1) for x in (-1, 0, 1)]
    nearest = min(around, key=partial(distance_m, position))
    assert answer.data["current"]["temperature_2m"] == temperature(nearest.lat, nearest.lon)
    assert abs(answer.receipt.offset_m - distance_m(position, nearest)) < 0.1
    assert not answer.receipt.stale


async def drill(positions, waits_s, **charter):
    """Return the service's calls, having checked them and every device's weather."""
    with simulated_open_meteo() as calls:
        async with simulate(Setup(seed=0, charter={"providers": (SPEC,), **charter})) as sim:
            await sim.populate(positions)
            for wait_s in waits_s:
                await trio.sleep(wait_s)
                for device, position in zip(sim.devices, positions, strict=True):
                    check_weather(await device.node.point(None), position)
    for _, *coordinates in calls:
        assert all(text == f"{round(float(text) * 20) / 20:g}" for text in coordinates)
    return calls


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--nodes", type=int, default=200)
    parser.add_argument("--hours", type=float, default=0.1)
    parser.add_argument("-k", type=int, default=20)
    parser.add_argument("--devices", type=Path, help="a CSV with lat and lon")
    args = parser.parse_args()
    homes = read_devices(args.devices) if args.devices else make_city(0).homes(args.nodes)
    calls = run_virtual(partial(drill, homes[: args.nodes], [180, args.hours * 3600], k=args.k))
    times = defaultdict(list)
    for time, lat, lon in calls:
        times[lat, lon].append(time)
    gaps_s = [b - a for each in times.values() for a, b in pairwise(each)]
    print(
        f"Every device had the nearest grid point's weather, at first and {args.hours:g} h later."
    )
    print(f"{len(calls):,} calls for {len(times)} grid points.")
    if gaps_s:
        at = [time for time, _, _ in calls]
        most = max(bisect(at, start + 86_400) - index for index, start in enumerate(at))
        print(f"Each is asked every {fmean(gaps_s) / 60:.0f} min. The busiest day has {most:,}.")
        assert most < 3000


if __name__ == "__main__":
    main()
