"""Write a run's tables as CSV or LaTeX, and its figures as PDF."""

import csv
import re
from collections.abc import Iterator
from pathlib import Path

import matplotlib

from kdpnode.lab.report.figures import STYLE, figures
from kdpnode.lab.report.tables import Cell, Figure, Table, all_tables
from kdpnode.lab.results import Results

_LATEX = {char: f"\\{char}" for char in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": "$<$",
    ">": "$>$",
    "≪": r"$\ll$",
    "–": "--",
    "[": "{[}",  # After a line break, these two would be read as its options.
    "*": "{*}",
    "\n": " ",
}
_SHRINK_TO_FIT = r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}"
_LONG_TEXT = 28  # A column with a longer cell wraps.


def write_csv(results: Results, folder: Path) -> Iterator[Path]:
    """An estimate takes four columns: its value, its interval's ends, and its sample's size."""
    for name, table in all_tables(results).items():
        wide = [
            any(isinstance(c, Figure) for c in cells) for cells in zip(*table.rows, strict=True)
        ]
        header = [
            f"{text}{part}"
            for text, estimated in zip(table.header, wide, strict=True)
            for part in (("", " low", " high", " n") if estimated else ("",))
        ]
        with (path := folder / f"{name}.csv").open("w", encoding="utf-8", newline="") as file:
            writer = csv.writer(file)
            writer.writerow(header)
            for row in table.rows:
                writer.writerow(f for pair in zip(row, wide, strict=True) for f in _fields(*pair))
        yield path


def _fields(cell: Cell, estimated: bool) -> list[object]:
    if isinstance(cell, Figure) and (each := cell.scaled()).n:
        return [*(round(n, 5) for n in (each.value, each.low, each.high)), each.n]
    if estimated:
        return [""] * 4
    # A spreadsheet would take such a name for a formula.
    return [f"'{cell}" if re.match(r"\s*[=+\-@]|[\t\r]", str(cell)) else cell]


def write_latex(results: Results, folder: Path) -> Iterator[Path]:
    """Each file is one `tabular`, for `\\input` with the packages booktabs and graphicx."""
    for name, table in all_tables(results).items():
        if name != "hourly":  # It would run off the page, and figure 6 shows it.
            text = f"{_SHRINK_TO_FIT}{{%\n{_tabular(table)}}}\n"
            (path := folder / f"{name}.tex").write_text(text, encoding="utf-8")
            yield path


def _tabular(table: Table) -> str:
    def line(cells: list[Cell] | list[str]) -> str:
        return " & ".join(str(cell).translate(str.maketrans(_LATEX)) for cell in cells) + r" \\"

    def alignment(cells: tuple[Cell, ...]) -> str:
        if not all(isinstance(cell, str) for cell in cells):
            return "r"
        return r"p{0.35\linewidth}" if max(len(str(cell)) for cell in cells) > _LONG_TEXT else "l"

    columns = "".join(map(alignment, zip(*table.rows, strict=True)))
    body = [r"\toprule", line(table.header), r"\midrule", *map(line, table.rows), r"\bottomrule"]
    return "\n".join([rf"\begin{{tabular}}{{{columns}}}", *body, r"\end{tabular}"])


def write_pdf(results: Results, folder: Path) -> Iterator[Path]:
    with matplotlib.rc_context(STYLE):
        for name, figure in figures(results):
            figure.savefig(path := folder / f"{name}.pdf", metadata={"CreationDate": None})
            yield path


WRITERS = {"csv": write_csv, "latex": write_latex, "pdf": write_pdf}
