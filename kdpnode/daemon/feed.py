"""Move a node by the source of positions in its settings."""

from pathlib import Path

import trio

from kdpnode.address import parse_address
from kdpnode.daemon.settings import Settings
from kdpnode.errors import BadInput
from kdpnode.geometry.sphere import Point
from kdpnode.node.node import Node


async def feed_positions(
    node: Node, settings: Settings, *, task_status: trio.TaskStatus[None]
) -> None:
    """Count a recording as started at its first fix, and a receiver at once: it may be indoors."""
    source = "gpsd" if settings.gpsd else "gpx" if settings.gpx else "nmea"
    started = False

    def start() -> None:
        nonlocal started
        if not started:
            started = True
            task_status.started()

    def start_without_fix() -> None:
        node.forget_position()  # One that was set by hand would pass for the receiver's.
        start()

    def report(point: Point, ttl_s: float) -> None:
        node.move(point, ttl_s=ttl_s, source=source)
        start()

    try:  # A daemon imports only the source that it uses.
        if settings.gpsd:
            from kdpnode.positions.gpsd import follow_gpsd

            start_without_fix()
            await follow_gpsd(parse_address(settings.gpsd), report)
        elif settings.gpx:
            from kdpnode.positions.gpx import replay_gpx

            await replay_gpx(settings.gpx, report)
        elif settings.nmea:
            from kdpnode.positions.nmea import check_nmea, follow_nmea

            if not Path(settings.nmea).is_file():  # noqa: ASYNC240 - One stat, before serving.
                check_nmea(settings.nmea)
                start_without_fix()
            await follow_nmea(settings.nmea, report)
    except BadInput as error:
        raise BadInput(f"{error}. To run without it: kdp run --unset {source}") from error
    start()
