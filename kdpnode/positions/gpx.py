"""Replay a GPX 1.0 or 1.1 file."""

import logging
from codecs import BOM_UTF8
from datetime import UTC, datetime
from pathlib import Path
from typing import NoReturn
from xml.parsers import expat

import trio

from kdpnode.errors import BadInput
from kdpnode.files.reading import read_bytes
from kdpnode.geometry.text import parse_degrees
from kdpnode.positions.replay import Fix, replay
from kdpnode.positions.source import Report, credible

log = logging.getLogger(__name__)

MAX_DEPTH = 64

# Where points are found, best kind first. Extensions reuse names, so whole paths are matched.
_KINDS = [("gpx", "trk", "trkseg", "trkpt"), ("gpx", "rte", "rtept"), ("gpx", "wpt")]


async def replay_gpx(path: Path | str, report: Report) -> NoReturn:
    fixes = await trio.to_thread.run_sync(read_gpx, path, abandon_on_cancel=True)
    await replay(fixes, Path(path), report)


def check_gpx(path: Path | str) -> None:
    """Raise the BadInput that `replay_gpx` would, and leave warnings to that."""
    _parse(path)


def read_gpx(path: Path | str) -> list[Fix]:
    """Return the track points, or failing that the route points, or else the waypoints."""
    fixes, finished = _parse(path)
    if not finished:
        log.warning("%s is unfinished; using the %d points that it has", path, len(fixes))
    return fixes


def _parse(path: Path | str) -> tuple[list[Fix], bool]:
    """Return the points, and whether the file has its end."""
    whole = read_bytes(Path(path)).removeprefix(BOM_UTF8)
    data = whole.lstrip()  # XML allows nothing before its declaration, but some writers indent it.
    lines_above = whole.count(b"\n", 0, len(whole) - len(data))
    if b"\0" not in data[:4]:  # In UTF-16, zeros are text.
        data = data.rstrip(b"\0")  # What a memory card has where a logger's power was cut.
    collector = _Collector()
    parser = expat.ParserCreate()  # Without namespaces, since devices use undeclared prefixes.
    parser.StartElementHandler = collector.start
    parser.EndElementHandler = collector.end
    parser.CharacterDataHandler = collector.text.append
    parser.EntityDeclHandler = _refuse_entity
    try:
        parser.Parse(data, False)
    except expat.ExpatError as error:
        line, cause = lines_above + error.lineno, expat.ErrorString(error.code)
        raise BadInput(f"{path} is not well-formed XML at line {line}: {cause}") from None
    except (ValueError, LookupError) as error:  # Ours, or an encoding that expat lacks.
        raise BadInput(f"{path}, line {lines_above + parser.CurrentLineNumber}: {error}") from None
    fixes = next(filter(None, collector.fixes.values()), None)
    try:
        parser.Parse(b"", True)
    except expat.ExpatError:
        if not fixes:
            raise BadInput(f"{path} is not well-formed XML: it ends before any point") from None
        return fixes, False
    if not fixes:
        raise BadInput(f"{path} has no track point, route point or waypoint with a valid fix")
    return fixes, True


class _Collector:
    """Gather points as they stream by; a whole tree would take many times the file's size."""

    def __init__(self) -> None:
        self.fixes: dict[tuple[str, ...], list[Fix]] = {kind: [] for kind in _KINDS}
        self.text: list[str] = []
        self._path: tuple[str, ...] = ()
        self._fields: dict[str, str] = {}
        self._gap = False

    def start(self, name: str, attributes: dict[str, str]) -> None:
        self._path += (name.rpartition(":")[2],)
        self.text.clear()
        if self._path[0] != "gpx":
            raise BadInput("this is not GPX, whose outermost element is <gpx>")
        if len(self._path) > MAX_DEPTH:
            raise BadInput(f"elements may nest at most {MAX_DEPTH} deep")
        if self._path in self.fixes:
            self._fields = attributes

    def end(self, _name: str) -> None:
        path, self._path = self._path, self._path[:-1]
        if path in self.fixes:
            self._add_point(self.fixes[path])
        elif self._path in self.fixes and path[-1] in ("time", "fix"):
            self._fields[path[-1]] = "".join(self.text).strip()
        elif path[-1] == "trkseg":
            self._gap = True

    def _add_point(self, fixes: list[Fix]) -> None:
        point = credible(
            parse_degrees(self._fields.get("lat", ""), "latitude"),
            parse_degrees(self._fields.get("lon", ""), "longitude"),
        )
        if point is None or self._fields.get("fix") == "none":
            self._gap = True
        else:
            fixes.append(Fix(point, _time_s(self._fields.get("time", "")), self._gap))
            self._gap = False


def _time_s(text: str) -> float | None:
    try:
        moment = datetime.fromisoformat(text)
    except ValueError:
        return None
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()


def _refuse_entity(*_: object) -> NoReturn:
    raise BadInput("GPX has no use for XML entities, which can expand without limit")
