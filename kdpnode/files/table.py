"""Read a CSV table as people and spreadsheets save it.

Errors name the line and column but never quote a cell, which may hold a position.
"""

import csv
import io
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from math import isclose
from pathlib import Path

from kdpnode.errors import BadInput
from kdpnode.files.reading import as_typed
from kdpnode.geometry.sphere import Point
from kdpnode.geometry.text import Axis, parse_degrees

MAX_LINES_ABOVE_HEADER = 30
SEPARATORS = ",;\t|"

# Other names for the columns that a reader may require.
ALIASES = {
    "lat": ("latitude",),
    "lon": ("longitude", "lng", "long"),
    "wkt": ("geometry", "geom", "the_geom", "wkt_geom", "shape"),
    "time": ("timestamp", "datetime", "date_time"),
    "user": ("user_id", "userid"),
}
# Failing those, two names that differ only in these words, as in `stop_lat` and `stop_lon`.
# X and Y come last: beside a latitude and a longitude, they are usually a projection's metres.
_AXIS_WORDS = [
    ("latitude", "longitude"),
    *(("lat", lon) for lon in ("lon", "lng", "long")),
    ("breitengrad", "längengrad"),
    ("latitud", "longitud"),
    ("y", "x"),
]
_UNIT = re.compile(r"[(\[]?(°|dd|deg(rees?)?)[ _]?([NE]|north|east)?[)\]]?", re.IGNORECASE)
_Y = re.compile(r"(point|coord|coordinate|centroid|geom|pos)?[_.]?y[_.]?(coord|coordinate)?")


class MissingColumns(BadInput):
    """No line near the top names the columns that are needed."""


@dataclass(frozen=True, repr=False)
class Table:
    path: Path
    columns: dict[str, list[str]]  # By lower-case name, with spaces trimmed.
    lines: list[int]  # The line of the file on which each row ends.

    def error(self, row: int, cause: str) -> BadInput:
        return BadInput(f"{self.path}, line {self.lines[row]}: {cause}")

    def point(self, row: int) -> Point:
        try:
            lat = _degrees(self.columns["lat"][row], "latitude")
            lon = _degrees(self.columns["lon"][row], "longitude")
            if min(abs(lat), abs(lon)) > 360:
                raise BadInput("the coordinates are not degrees; export them as WGS 84 (EPSG:4326)")
            return Point(lat, lon)
        except BadInput as error:
            raise self.error(row, str(error)) from None

    def points(self) -> list[Point]:
        return [self.point(row) for row in range(len(self.lines))]


def parse_table(text: str, path: Path, required: Sequence[str]) -> Table:
    """Read the rows under the first line that names all the `required` columns."""
    source = io.StringIO(as_typed(text), newline=None)
    header_line, separator, names = _find_header(source, path, required)
    for name in names:
        if name and names.count(name) > 1:
            raise BadInput(f"{path}, line {header_line}: two columns are named {name!r}")

    rows, lines = [], []
    for line, row in _rows(source, path, separator, header_line):
        # A row of another width has slipped sideways, so its numbers cannot be trusted.
        if len(row) < len(names) or any(row[len(names) :]):
            advice = "; quote any cell that holds the separator" if len(row) > len(names) else ""
            raise BadInput(
                f"{path}, line {line}: the header has {len(names)} columns "
                f"but this row has {len(row)}{advice}"
            )
        rows.append(row)
        lines.append(line)
    if "lat" in required:
        axes = [names.index("lat"), names.index("lon")]
        if rows and all(_UNIT.fullmatch(rows[0][axis]) for axis in axes):
            del rows[0], lines[0]
        if len(rows) > 2 and all(_is_total([row[axis] for row in rows]) for axis in axes):
            del rows[-1], lines[-1]
    if not rows:
        raise BadInput(f"{path} has no rows below its header")
    columns = {name: [row[n] for row in rows] for n, name in enumerate(names) if name}
    return Table(path, columns, lines)


def _is_total(cells: list[str]) -> bool:
    """Say whether a spreadsheet has summed a column in its last row. Its label would not tell."""
    try:
        *numbers, last = (float(cell.replace(",", ".")) for cell in cells)
    except ValueError:
        return False
    return isclose(last, sum(numbers), abs_tol=1e-6) and last not in numbers


def _find_header(
    source: io.StringIO, path: Path, required: Sequence[str]
) -> tuple[int, str, list[str]]:
    """Consume lines up to the header. Return its number, its separator and its names."""
    missing = list(required)
    for number, line in enumerate(islice(source, MAX_LINES_ABOVE_HEADER + 1), 1):
        if len(line) > csv.field_size_limit():
            break
        for separator in SEPARATORS:
            cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
            names = _column_names(cells, required)
            absent = [name for name in required if name not in names]
            if not absent:
                return number, separator, names
            missing = min(missing, absent, key=len)
    raise MissingColumns(
        f"{path} has no column named {' or '.join(missing)}; "
        f"it needs a header row with {','.join(required)}"
    )


def _column_names(cells: list[str], required: Sequence[str]) -> list[str]:
    names = [cell.strip().lower() for cell in cells]
    while names and not names[-1]:
        names.pop()
    for wanted in required:
        if wanted not in names:
            spellings = (wanted, *ALIASES.get(wanted, ()))
            names = [wanted if _bare(name) in spellings else name for name in names]
    if "lat" in required and not {"lat", "lon"} & {*names}:
        axes = _axis_columns([_bare(name) for name in names])
        names = [axes.get(_bare(name), name) for name in names]
    return names


def _axis_columns(names: list[str]) -> dict[str, str]:
    """Find the one pair of names that stands for `lat` and `lon`. Of several, none is chosen."""
    for lat, lon in _AXIS_WORDS:
        pairs = [
            {name: "lat", other: "lon"}
            for name in names
            if lat in name and (lat != "y" or _Y.fullmatch(name))
            if (other := lon.join(name.rsplit(lat, 1))) in names
        ]
        if pairs:
            return pairs[0] if len(pairs) == 1 else {}
    return {}


def _bare(name: str) -> str:
    """Drop a unit that changes nothing, as in `Latitude (deg)`."""
    return re.sub(r"[(\[](°|deg|degrees|dd|wgs ?84|utc)[)\]]$", "", name).strip().replace(" ", "_")


def _rows(
    source: io.StringIO, path: Path, separator: str, header_line: int
) -> Iterator[tuple[int, list[str]]]:
    # Strict, or an unclosed quote would swallow the rows below it without a word.
    reader = csv.reader(source, delimiter=separator, skipinitialspace=True, strict=True)
    line = header_line
    try:
        for cells in reader:
            line = header_line + reader.line_num
            row = [cell.strip() for cell in cells]
            if any(row) and row != ["```"]:  # The end of a table pasted from Markdown.
                yield line, row
    except csv.Error as error:
        raise BadInput(f"{path}, line {line + 1}: check this row's quotes ({error})") from None


def _degrees(cell: str, axis: Axis) -> float:
    try:
        return float(cell)
    except ValueError:
        if not cell:
            raise BadInput(f"the {axis} is empty") from None
        return parse_degrees(cell, axis)
