"""A real gpsd, fed from NMEA logs that the tests write.

Not by gpsfake, which can reach gpsd's control socket before it listens, and then adds no receiver.
"""

import socket
import subprocess
import threading
from contextlib import contextmanager, suppress
from functools import reduce
from itertools import cycle
from operator import xor

from tests.support.programs import require
from tests.support.waiting import wait_for


def sentence(body):
    return f"${body}*{reduce(xor, body.encode()):02X}\r\n"


def epoch(point, second, *, quality=1, mode="A"):
    """Return what a receiver says about one second of the day: a GGA, then an RMC."""
    clock = f"{second // 3600 % 24:02}{second // 60 % 60:02}{second % 60:02}.00"
    where = f"{_angle(point.lat, 2, 'NS')},{_angle(point.lon, 3, 'EW')}"
    status = "V" if mode == "N" else "A"
    gga = sentence(f"GPGGA,{clock},{where},{quality},08,0.9,50.0,M,0.0,M,,")
    return gga + sentence(f"GPRMC,{clock},{status},{where},0.0,0.0,150625,,,{mode}")


def write_nmea_log(path, points):
    """Write a log that visits `points`, one a second, and return its path."""
    path.write_bytes("".join(epoch(p, 43_200 + n) for n, p in enumerate(points)).encode())
    return path


@contextmanager
def reserved_port():
    """Yield a port that refuses connections. gpsd can take it, but no other test is given it."""
    with socket.socket() as holder:
        holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        holder.bind(("127.0.0.1", 0))
        yield holder.getsockname()[1]


@contextmanager
def running_gpsd(log, *, port=None, cycle_s=0.02):
    """Loop `log` through a gpsd on loopback, a sentence every `cycle_s`. Yield its address."""
    [gpsd] = require("gpsd")
    with reserved_port() as spare, _receiver(log, cycle_s) as device:
        address = ("127.0.0.1", port or spare)
        memory = str(0x4770_0000 + address[1])  # Keeps it off any other gpsd's shared memory.
        command = [gpsd, "-N", "-n", "-b", "-S", str(address[1]), device]
        process = subprocess.Popen(command, env={"GPSD_SHM_KEY": memory}, stdin=subprocess.DEVNULL)
        try:
            wait_for(lambda: process.poll() is not None or _accepts(address))
            assert process.poll() is None, "gpsd exited"
            yield address
        finally:
            process.kill()
            process.wait()
            subprocess.run(["ipcrm", "-M", memory], capture_output=True)


@contextmanager
def _receiver(log, cycle_s):
    """Yield gpsd's name for a receiver that sends the log over TCP, round and round."""
    stopped = threading.Event()

    def send():
        with suppress(OSError), listener.accept()[0] as stream:
            for line in cycle(log.read_bytes().splitlines(keepends=True)):
                stream.sendall(line)
                if stopped.wait(cycle_s):
                    return

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=send, daemon=True).start()
        try:
            yield f"tcp://127.0.0.1:{listener.getsockname()[1]}"
        finally:
            stopped.set()


def _angle(degrees, width, hemispheres):
    whole, micro_minutes = divmod(round(abs(degrees) * 60e6), 60_000_000)
    return f"{whole:0{width}}{micro_minutes / 1e6:09.6f},{hemispheres[degrees < 0]}"


def _accepts(address):
    with socket.socket() as probe:
        return probe.connect_ex(address) == 0
