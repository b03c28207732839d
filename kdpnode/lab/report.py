"""Write a run's folder: `results.json`, the figures, and one page that needs no other file."""

import base64
import re
import tempfile
from collections.abc import Iterator
from html import escape
from importlib.resources import files
from pathlib import Path

import matplotlib
import msgspec

from kdpnode.lab import tables
from kdpnode.lab.figures import STYLE, figures
from kdpnode.lab.results import Results, Scenario, SystemResult
from kdpnode.lab.tables import Table
from kdpnode.schema import PAPER_WARNING

_TONES = {
    text: "holds" if holds else "fails"
    for verdicts in tables.VERDICTS.values()
    for holds, text in verdicts.items()
    if holds is not None
}


def prepare(folder: Path) -> None:
    """Make the folder, and find out that it can be written to."""
    folder.mkdir(parents=True, exist_ok=True)
    tempfile.TemporaryFile(dir=folder).close()


def write(results: Results, folder: Path) -> Path:
    """Return the page's path."""
    text = msgspec.json.format(msgspec.json.encode(results), indent=1)
    (folder / "results.json").write_bytes(text + b"\n")
    images = {}
    with matplotlib.rc_context(STYLE):
        for name, figure in figures(results):
            figure.savefig(folder / f"{name}.png", dpi=160)
            figure.savefig(folder / f"{name}.svg", metadata={"Date": None})
            images[name] = base64.b64encode((folder / f"{name}.svg").read_bytes()).decode()
    page = folder / "report.html"
    page.write_text("\n".join(_page(results, images)), encoding="utf-8")
    return page


def _p(text: str) -> str:
    return f"<p>{escape(text)}</p>"


def _image(svg: str, description: str) -> str:
    return f'<img alt="{description}" src="data:image/svg+xml;base64,{svg}">'


def _table(table: Table) -> str:
    def cell(text: str) -> str:
        kind = "figure" if re.fullmatch(r"[\d\W]+", text) else _TONES.get(text)
        tone = f' class="{kind}"' if kind else ""
        return f"<td{tone}>{escape(text)}</td>"

    head = "".join(f"<th>{escape(text)}</th>" for text in table.header)
    rows = "".join(f"<tr>{''.join(map(cell, row))}</tr>" for row in table.rows)
    return f'<div class="scroll"><table><tr>{head}</tr>{rows}</table></div>'


def _page(results: Results, images: dict[str, str]) -> Iterator[str]:
    heading = escape(f"kdpnode lab: {results.data}")
    style = files("kdpnode.lab").joinpath("report.css").read_text()
    yield '<!doctype html><html lang="en"><meta charset="utf-8">'
    yield '<meta name="viewport" content="width=device-width, initial-scale=1">'
    yield f"<title>{heading}</title><style>{style}</style><h1>{heading}</h1>"
    yield _p(
        f"{results.users:,} users, {results.hours} hours, seed {results.seed}, kdpnode "
        f"{results.version}. Brackets, bands and whiskers are 95% confidence intervals."
    )
    for by, text in (("paper", "The paper's claims"), ("kdpnode", "The default's targets")):
        if (table := tables.claims(results, by)).rows:
            yield f"<h2>{text}</h2>{_table(table)}"
    if results.systems:
        yield from _comparison(results, images)
    if results.tradeoff:
        yield "<h2>Privacy against cost</h2>"
        yield _p("The default mechanism, on a small network of these users, with no cache.")
        yield _image(images["tradeoff"], "Privacy against cost, over k and r")
        yield _table(tables.tradeoff(results))
    if "timing" in images:
        yield from _timing(results, images)
    if results.relay:
        yield "<h2>What a relay can guess</h2>"
        yield _p(
            "In the made-up city, members ask for each category equally often. The relay then "
            "asks for each itself, and matches the sizes of the sealed replies. Its own wait for "
            "the head tells it when the cohort had to ask the provider."
        )
        yield _table(tables.relay(results))
    if results.homes:
        yield from _homes(results)
    yield "<h2>Data</h2>"
    yield _p(" ".join([results.credit, *results.notes]))


def _comparison(results: Results, images: dict[str, str]) -> Iterator[str]:
    first = results.systems[0]
    settings = first.settings
    listed = msgspec.structs.asdict(settings).items()
    yield "<h2>Response time and cost (the paper's Figure 5)</h2>"
    yield _p(
        f"Each mean is of about {first.mt_ms.n:,} queries, each made the moment that its user has "
        "moved to the hour's position, with no cache. Time is simulated: a frame takes link_ms "
        "and up to jitter_ms more, a new connection two round trips, and the provider "
        "provider_ms. Computing takes none. Costs leave out the rings' upkeep."
    )
    yield _p("Settings: " + ", ".join(f"{n} = {v:g}" for n, v in listed if n not in results.swept))
    yield _image(images["figure5"], "Mean response time of each system")
    yield _table(tables.costs(results))
    wrong = sum(system.wrong_answers for system in results.systems)
    yield _p(f"Of the timed answers, {wrong or 'none'} differed from a search of all places.")
    yield "<h2>Disclosure risk (the paper's Figure 6)</h2>"
    yield _p(
        f"Everyone is online, and {first.dr[0].n} users ask once an hour. The attacker knows every "
        "track, anchor and roster. It links one user's queries, sees their probes, tiles and "
        "sender, and names the likeliest user, at random among equals. Its error is the distance "
        "from that user to the asker."
    )
    yield _image(images["figure6"], "Disclosure risk of each system, hour by hour")
    yield _table(tables.risks(results))
    notes = (note for system in results.systems if (note := _note(system)))
    yield from map(_p, [] if results.swept else notes)
    yield "<h2>Re-sorts, splits and merges</h2>"
    yield _p("Totals on the place ring. Systems that show the position itself share one network.")
    if results.swept:
        yield _image(images["sweep"], "Re-sorts, splits and response time over the sweep")
    yield _table(tables.upkeep(results))


def _note(system: SystemResult) -> str | None:
    if system.budget_spent is not None:
        hours = [hour for hour, share in enumerate(system.budget_spent, 1) if share >= 0.5]
        when = f"by hour {hours[0]}" if hours else "by no hour of this run"
        return (
            f"Half of Geo's askers had used up their budget {when}. A device then starts a new "
            "one: it is still answered, and the guarantee no longer spans its series."
        )
    if system.full_sorts is not None:
        return (
            f"NUTPP-KDP sorted all users for a sample of {system.full_sorts:,} of the "
            f"{system.upkeep.moves:,} moves, one at a time: those before its timed queries."
        )
    return f"KDP is the mechanism called paper. {PAPER_WARNING}" if system.name == "paper" else None


def _timing(results: Results, images: dict[str, str]) -> Iterator[str]:
    def facts(scenario: Scenario) -> str:
        return (
            f"Of {scenario.users:,} users, {scenario.fewest_online:,} to {scenario.most_online:,} "
            f"are online. {scenario.failed_queries:,} of {scenario.queries:,} queries failed."
        )

    yield "<h2>Timing attacks on the default</h2>"
    yield _p(
        "Each asker has a filter that nobody else uses, and never breaks its habit. The attacker "
        "knows the habit, and who is online and who arrives somewhere in each hour. A provider "
        "sees in which hours which cohorts ask for the filter, and a head sees each question."
    )
    yield _image(images["timing"], "The chance of naming an asker by timing, hour by hour")
    for name, scenario in (("Real shifts", results.shifts), ("Growing fivefold", results.growth)):
        if scenario:
            yield f"<h3>{name}</h3>{_p(facts(scenario))}"
            yield _table(tables.exposures(scenario, results.hours))


def _homes(results: Results) -> Iterator[str]:
    yield "<h2>Finding a home</h2>"
    yield _p(
        "Thirty days of fixes, one a second with 30 m of jitter on each axis, go to the node's "
        "anchor rule. The attacker sees every anchor and when it was shown. In the last column it "
        "is also told the part of the noise that the places of each district share."
    )
    yield _table(tables.homes(results))
    if repeats := results.repeats:
        yield _p(
            f"In {repeats.queries:,} real queries from one home, each with a new fix, the device "
            f"sent {repeats.anchors_added} anchors that it would not have shown anyway "
            f"({repeats.anchors_sent} in all). The provider had seen {repeats.tiles_first} tiles "
            f"after the first query, and {repeats.tiles_all} after the last."
        )
