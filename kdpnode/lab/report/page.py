"""Write the figures, and one page that needs no other file."""

import base64
from collections.abc import Iterator
from html import escape
from importlib.resources import files
from pathlib import Path
from string import Template

import matplotlib

from kdpnode.lab.report import tables
from kdpnode.lab.report.conclusion import conclusion
from kdpnode.lab.report.figures import MAX_PANELS, STYLE, figures
from kdpnode.lab.report.tables import Cell, Table
from kdpnode.lab.results import Results

_TONES = {text: tone for words in tables.VERDICTS.values() for tone, text in words.items()}


def write(results: Results, folder: Path) -> Path:
    """Return the page's path."""
    parts = {f"{name}_table": _table(table) for name, table in tables.all_tables(results).items()}
    with matplotlib.rc_context(STYLE):
        for name, figure in figures(results):
            figure.savefig(folder / f"{name}.png", dpi=200)
            figure.savefig(folder / f"{name}.svg", metadata={"Date": None})
            svg = base64.b64encode((folder / f"{name}.svg").read_bytes()).decode()
            source = f"data:image/svg+xml;base64,{svg}"
            parts[f"{name}_figure"] = f'<img alt="{escape(figure.get_suptitle())}" src="{source}">'
    parts |= {name: escape(text) for name, text in _facts(results).items()}
    parts["conclusion"] = "".join(f"<li>{escape(text)}</li>" for text in conclusion(results))
    parts["style"] = _asset("report.css")
    # A block of the template is left out if the run has nothing for one of its fields.
    blocks = map(Template, _asset("report.html").split("\n\n"))
    filled = [b.substitute(parts) for b in blocks if parts.keys() >= set(b.get_identifiers())]
    page = folder / "report.html"
    page.write_text("\n".join(filled), encoding="utf-8")
    return page


def _asset(name: str) -> str:
    return files(__package__).joinpath(name).read_text(encoding="utf-8")


def _table(table: Table) -> str:
    def cell(heading: str, value: Cell) -> str:
        text = f"{value:,}" if isinstance(value, int) else str(value)
        kind = _TONES.get(text, "text") if isinstance(value, str) else "figure"
        return f'<td class="{kind}" data-heading="{escape(heading)}">{escape(text)}</td>'

    head = "".join(f"<th>{escape(text)}</th>" for text in table.header)
    rows = "".join(f"<tr>{''.join(map(cell, table.header, row))}</tr>" for row in table.rows)
    return f'<div class="scroll"><table><thead><tr>{head}</tr></thead>{rows}</table></div>'


def _facts(results: Results) -> dict[str, str]:
    seeds, values = results.seeds, results.settings.values()
    if not values["privacy_radius_m"]:
        del values["privacy_radius_m"]
    for system in results.systems:
        values |= system.settings.parameters
    facts = {
        "data": results.data,
        "version": results.version,
        "size": f"{results.users:,} users, {results.hours} hour{'s' * (results.hours > 1)}",
        "seeds": f"seed {seeds[0]}" if len(seeds) == 1 else f"seeds {seeds[0]} to {seeds[-1]}",
        "sample": "the askers, queries or homes of one run" if len(seeds) == 1 else "the seeds",
        "settings": ", ".join(f"{n} = {v:g}" for n, v in values.items() if n not in results.swept),
        "credit": " ".join([results.credit, *results.notes]),
    }
    if notes := " ".join(_notes(results)):
        facts["system_notes"] = notes
    if shifts := results.shifts:
        facts["online"] = f"{shifts.fewest_online:,.0f} to {shifts.most_online:,.0f}"
        facts["shift_queries"] = f"{shifts.failed_queries:,} of {shifts.queries:,}"
    if results.upkeep:
        facts["devices"] = f"{results.upkeep[0].devices:.0f}"
    return facts


def _notes(results: Results) -> Iterator[str]:
    if len(results.systems) > MAX_PANELS:
        yield f"The figure shows the first {MAX_PANELS} systems."
    for system in [] if results.swept else results.systems:
        if (spent := system.budget_spent) is not None:
            yield (
                f"By the end, {spent[-1]:.0%} of Geo's askers had used up a privacy budget. A "
                "device then starts a new one, and the guarantee no longer spans its series."
            )
        if system.full_sorts is not None:
            yield (
                f"NUTPP-KDP sorted all users for a sample of {system.full_sorts:,} of the "
                f"{system.rings.moves:,} moves: those before its timed queries."
            )
