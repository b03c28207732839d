"""Read fixes from NMEA 0183's sentences, as gpsd's "NMEA Revealed" describes them."""

import re
from functools import reduce
from operator import xor
from typing import NamedTuple

from kdpnode.geometry.sphere import Point
from kdpnode.positions.source import NO_FIX, credible

DAY_S = 86_400

# A serial line drops bytes, so a sentence may begin anywhere in a line.
_SENTENCE = re.compile(rb"\$([A-Z]{2}[A-Z0-9]{2,4},[^$*\x00-\x1f\x7f-\xff]*)(?:\*(\w\w)|$)")
_CLOCK = re.compile(r"([01]\d|2[0-3])([0-5]\d)([0-6]\d(?:\.\d+)?)")
_POSITION = re.compile(r"(\d+(?:\.\d*)?),([NS]),(\d+(?:\.\d*)?),([EW])", re.IGNORECASE)
_PADDED = re.compile(r"\d{4}\.\d+,[NS],\d{5}\.\d+,[EW]")


class _Layout(NamedTuple):
    """The indices of a sentence's fields."""

    clock: int
    position: int  # The first of four.
    status: int
    mode: int | None  # NMEA 2.3 added it.
    length: int  # The fewest fields that the standard allows.


_LAYOUTS = {
    "RMC": _Layout(clock=1, position=3, status=2, mode=12, length=12),
    "GGA": _Layout(clock=1, position=2, status=6, mode=None, length=15),
    "GNS": _Layout(clock=1, position=2, status=6, mode=None, length=13),
    "GLL": _Layout(clock=5, position=1, status=6, mode=7, length=7),
}
# The rest are void, estimated, entered by hand or simulated.
_MEASURED_MODES = {"", "A", "D", "F", "P", "R"}
_MEASURED_QUALITIES = {"1", "2", "3", "4", "5", "9"}
_VERDICT_LASTS_S = 5


class Reading(NamedTuple):
    point: Point | None  # None if the receiver has no measured fix.
    clock_s: float | None  # The time of day; receivers' dates are often wrong.


class SentenceReader:
    """Read one receiver's output, a line at a time."""

    def __init__(self) -> None:
        self.heard_nmea = False
        self._fault: str | None = None  # Of the last sentence that should have given a position.
        self._sends_checksums = False
        self._sends_rmc_or_gga = False
        self._void_gga_s: float | None = None

    @property
    def why_no_fix(self) -> str:
        if self._fault:
            return self._fault
        return f"it sends no {'RMC, GGA, GNS or GLL' if self.heard_nmea else 'NMEA'} sentences"

    def read(self, line: bytes) -> list[Reading]:
        """Return what the line says of the position. An unreadable sentence says nothing."""
        readings = []
        for body, checksum in _SENTENCE.findall(line.strip()):
            fields = body.decode().split(",")
            kind = "" if body.startswith(b"P") else fields[0][2:]
            intact = not checksum or checksum.upper() == b"%02X" % reduce(xor, body)
            self.heard_nmea |= intact
            # The other two repeat these, and may not own up to an estimate.
            self._sends_rmc_or_gga |= intact and kind in ("RMC", "GGA")
            if kind not in (("RMC", "GGA") if self._sends_rmc_or_gga else _LAYOUTS):
                continue
            self._sends_checksums |= intact and bool(checksum)
            # From a receiver that sends checksums, a sentence without one is damaged.
            if not intact or (self._sends_checksums and not checksum):
                self._fault = f"its {kind} sentences have wrong or missing checksums"
            elif reading := self._reading(kind, fields, checked=bool(checksum)):
                self._fault = NO_FIX
                readings.append(reading)
            else:
                self._fault = (
                    f"its {kind} sentences cannot be read, as they do not follow NMEA 0183"
                )
        return readings

    def newest_fix(self, line: bytes) -> Point | None:
        readings = self.read(line)
        return readings[-1].point if readings else None

    def _reading(self, kind: str, fields: list[str], *, checked: bool) -> Reading | None:
        """Only a checksum tells a sentence that was written short from one that lost bytes."""
        layout = _LAYOUTS[kind]
        if len(fields) < (7 if checked else layout.length):
            return None
        status, clock_s = fields[layout.status], _clock_s(fields[layout.clock])
        if layout.mode is not None:
            mode = "".join(fields[layout.mode : layout.mode + 1])
            measured = status == "A" and mode in _MEASURED_MODES
            # Before NMEA 2.3 there is no mode, and only the GGA beside it owns up to estimating.
            if not mode and clock_s is not None and self._void_gga_s is not None:
                measured &= (clock_s - self._void_gga_s) % DAY_S > _VERDICT_LASTS_S
        elif kind == "GGA":
            measured = status in _MEASURED_QUALITIES
            self._void_gga_s = None if measured else clock_s
        else:  # One letter for each constellation.
            measured = not _MEASURED_MODES.isdisjoint(status)
        position = fields[layout.position : layout.position + 4]
        if not measured or not (position[0] or position[2]):
            return Reading(None, clock_s)
        text = ",".join(position)
        degrees = _degrees(text) if checked or _PADDED.fullmatch(text) else None
        return None if degrees is None else Reading(credible(*degrees), clock_s)


def _clock_s(field: str) -> float | None:
    match = _CLOCK.fullmatch(field)
    return int(match[1]) * 3600 + int(match[2]) * 60 + float(match[3]) if match else None


def _degrees(text: str) -> tuple[float, float] | None:
    """Read `ddmm.mmm,N,dddmm.mmm,E`, whose leading zeros some programs leave out."""
    match = _POSITION.fullmatch(text)
    # With fewer than four digits in both, they may be decimal degrees.
    if not match or max(len(match[n].partition(".")[0]) for n in (1, 3)) < 4:
        return None
    angles = []
    for number, hemisphere in match.group(1, 2), match.group(3, 4):
        whole, _, fraction = number.partition(".")
        minutes = float(f"{whole[-2:]}.{fraction}")
        if minutes >= 60 or len(whole) > 5:
            return None
        angle = int(whole[:-2] or 0) + minutes / 60
        angles.append(-angle if hemisphere in "SWsw" else angle)
    return angles[0], angles[1]
