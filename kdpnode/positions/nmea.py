"""Follow NMEA 0183 from a serial device or a FIFO, or replay a log of it."""

import os
import stat
import termios
import tty
from itertools import cycle
from pathlib import Path
from typing import NoReturn

import trio

from kdpnode.errors import BadInput
from kdpnode.files.reading import read_bytes
from kdpnode.positions.replay import Fix, replay
from kdpnode.positions.sentences import DAY_S, SentenceReader
from kdpnode.positions.source import MAX_LINE_BYTES, Lines, LiveSource, Report

# Tried in turn, after the port's present speed, until a sentence is heard.
SPEEDS = (
    termios.B9600,
    termios.B4800,
    termios.B38400,
    termios.B115200,
    termios.B57600,
    termios.B19200,
)
LISTEN_S = 3.0  # At each speed.


async def follow_nmea(path: Path | str, report: Report) -> NoReturn:
    """Report fixes until cancelled. The path must exist at first; later it may come and go."""
    path = Path(path)
    if _is_log(path):
        fixes = await trio.to_thread.run_sync(read_nmea, path, abandon_on_cancel=True)
        await replay(fixes, path, report)
    source = LiveSource(str(path), report)
    await source.keep_open(lambda: _listen(path, source))


def check_nmea(path: Path | str) -> None:
    """Raise the BadInput that `follow_nmea` would, without opening a device."""
    if _is_log(Path(path)):
        read_nmea(path)


def read_nmea(path: Path | str) -> list[Fix]:
    """Return a log's fixes, one for each instant."""
    reader = SentenceReader()
    fixes: list[Fix] = []
    gap = False
    for line in read_bytes(Path(path)).splitlines():
        if line.startswith(b"#") or len(line) > MAX_LINE_BYTES:
            continue
        for point, time_s in reader.read(line):
            last_s = fixes[-1].time_s if fixes else None
            if time_s is not None and last_s is not None:
                time_s += DAY_S * round((last_s - time_s) / DAY_S)  # Past midnight.
                if time_s == last_s:  # Another sentence about the same instant has the last word.
                    gap = fixes.pop().after_gap
            if point:
                fixes.append(Fix(point, time_s, gap))
            gap = point is None
    if not fixes:
        raise BadInput(f"{path} has no valid fix: {reader.why_no_fix}")
    return fixes


def _is_log(path: Path) -> bool:
    try:
        mode = path.stat().st_mode
    except OSError as error:
        raise BadInput(f"cannot read {path}: {error.strerror}") from error
    if not (stat.S_ISREG(mode) or stat.S_ISCHR(mode) or stat.S_ISFIFO(mode)):
        raise BadInput(f"{path} is not a serial device, a FIFO or a log file")
    if not os.access(path, os.R_OK):
        raise BadInput(f"no permission to read {path}; for a serial port, join its group")
    return stat.S_ISREG(mode)


async def _listen(path: Path, source: LiveSource) -> None:
    # The stream stays open while there is no fix: reopening a port resets some receivers.
    async with _open(path) as stream:
        lines, reader, speeds = Lines(stream), SentenceReader(), cycle(SPEEDS)
        _set_up_port(stream.fileno())
        while True:
            await source.pass_fixes(lines, reader.newest_fix, LISTEN_S)
            source.lacks_fix(reader.why_no_fix)
            if not reader.heard_nmea:
                _set_up_port(stream.fileno(), next(speeds))
            if _was_replaced(path, stream.fileno()):
                return


def _was_replaced(path: Path, fd: int) -> bool:
    return not os.path.samestat(path.stat(), os.fstat(fd))


def _open(path: Path) -> trio.lowlevel.FdStream:
    # Holding a FIFO's other end too keeps it from closing between one writer and the next.
    access = os.O_RDWR if path.is_fifo() and os.access(path, os.W_OK) else os.O_RDONLY
    return trio.lowlevel.FdStream(os.open(path, access | os.O_NONBLOCK | os.O_NOCTTY))


def _set_up_port(fd: int, speed: int | None = None) -> None:
    """Make a serial port raw, so that it echoes nothing to the receiver, and drop old input."""
    if not os.isatty(fd):
        return
    try:
        tty.setraw(fd, termios.TCSANOW)
        mode = termios.tcgetattr(fd)
        mode[tty.CFLAG] |= termios.CLOCAL | termios.CREAD
        if speed is not None:
            mode[tty.ISPEED] = mode[tty.OSPEED] = speed
        termios.tcsetattr(fd, termios.TCSANOW, mode)
        termios.tcflush(fd, termios.TCIFLUSH)
    except termios.error as error:
        raise OSError(*error.args) from error
