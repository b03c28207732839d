"""`kdp lab` runs the paper's experiments, and attacks the default, in the simulator."""

import os
import time
from importlib.util import find_spec
from pathlib import Path

import click

from kdpnode.cli.output import json_option, plain, print_json, print_table
from kdpnode.cli.swarm import showing_progress
from kdpnode.errors import KdpError

EXPERIMENTS = ("comparison", "upkeep", "shifts", "home", "tracks", "membership")
FORMATS = ("csv", "latex", "pdf")
_FOLDER = click.Path(file_okay=False, path_type=Path)


@click.group()
def lab() -> None:
    """Run the privacy experiments on simulated networks of real nodes."""


@lab.command()
@click.option(
    "--data",
    required=True,
    metavar="synthetic|tdrive:DIR|geolife:DIR|csv:FILE",
    help="Whose tracks to use. A CSV has the columns user, time, lat and lon.",
)
@click.option("--users", type=click.IntRange(min=1), default=200, show_default=True)
@click.option("--hours", type=click.IntRange(min=1), default=12, show_default=True)
@click.option("--seed", type=click.IntRange(min=0), default=0, show_default=True)
@click.option(
    "--seeds",
    type=click.IntRange(1, 100),
    default=1,
    show_default=True,
    help="Repeat with so many seeds, counting up from --seed. Intervals are then across them.",
)
@click.option(
    "--mechanism",
    "mechanisms",
    multiple=True,
    metavar="NAME|module:Class",
    help="mobihide, geo, paper, nutpp, cohort, tor, offline or your own. Repeat it for more.  "
    "[default: all]",
)
@click.option(
    "--set",
    "assignments",
    multiple=True,
    metavar="NAME=V1,V2",
    help="Change a setting, such as k or r, or a mechanism's own. Several values make a sweep.",
)
@click.option(
    "--experiment",
    "experiments",
    multiple=True,
    type=click.Choice(EXPERIMENTS, case_sensitive=False),
    help="Repeat it for more.  [default: all; the comparison alone with --mechanism or a sweep]",
)
@click.option(
    "--workers",
    type=click.IntRange(min=1),
    default=lambda: min(4, os.cpu_count() or 1),
    help="Simulations at once. The results do not depend on it.  [default: your cores, up to 4]",
)
@click.option(
    "--out",
    required=True,
    type=_FOLDER,
    help="The folder for results.json, the figures and report.html.",
)
@click.option("--resume", is_flag=True, help="Finish the interrupted run of this same command.")
@json_option
def run(
    data: str,
    users: int,
    hours: int,
    seed: int,
    seeds: int,
    mechanisms: tuple[str, ...],
    assignments: tuple[str, ...],
    experiments: tuple[str, ...],
    workers: int,
    out: Path,
    resume: bool,
    as_json: bool,
) -> None:
    """Compare the mechanisms, attack each, and write a report."""
    _require_extra()
    from kdpnode.lab.report import conclusion, page, tables
    from kdpnode.lab.runs import plan as planning
    from kdpnode.lab.runs.folder import RunFolder
    from kdpnode.lab.settings import grid
    from kdpnode.lab.systems.catalogue import BUILT_IN, system_named

    systems = list(dict.fromkeys(map(system_named, mechanisms or BUILT_IN)))
    sweep = grid(assignments, [name for system in systems for name in system.parameters])
    plan = planning.Plan(
        data=data,
        users=users,
        hours=hours,
        seeds=range(seed, seed + seeds),
        systems=systems,
        sweep=sweep,
        experiments=experiments or (EXPERIMENTS[:1] if mechanisms or sweep[1:] else EXPERIMENTS),
    )
    folder, began_at = RunFolder(out), time.monotonic()
    if not resume:
        folder.refuse_if_used()
    try:
        with showing_progress() as progress:
            results, cpu_s = planning.run(plan, folder, workers, progress)
    except KeyboardInterrupt:
        click.echo("\nFinished simulations are kept. To go on, add --resume.", nl=False, err=True)
        raise
    written = page.write(results, out)
    shares = ", ".join(f"{name} {seconds} s" for name, seconds in cpu_s.items()) or "none"
    click.echo(plain(f"Took {time.monotonic() - began_at:.0f} s. CPU time: {shares}."), err=True)
    if as_json:
        print_json(results)
    else:
        claims = (tables.claims(results, by) for by in ("paper", "kdpnode"))
        for table in (tables.overview(results), *claims):
            if table.rows:
                print_table([cell.upper() for cell in table.header], table.rows)
                click.echo()
        for line in [*conclusion.conclusion(results), f"The report is {written}"]:
            print_table([], [[line]])
    if faults := list(conclusion.unscored(results)):
        raise KdpError("\n".join(faults))


@lab.command()
@click.argument("folder", type=_FOLDER)
def report(folder: Path) -> None:
    """Draw the figures and the report of the run in FOLDER again, from its results.json."""
    _require_extra()
    from kdpnode.lab.report import page
    from kdpnode.lab.runs.folder import RunFolder

    print_table([], [[f"The report is {page.write(RunFolder(folder).results(), folder)}"]])


@lab.command()
@click.argument("folder", type=_FOLDER)
@click.option(
    "--format",
    "formats",
    multiple=True,
    type=click.Choice(FORMATS, case_sensitive=False),
    help="Tables as csv or latex, or figures as pdf. Repeat it for more.  [default: all]",
)
@click.option("--to", type=_FOLDER, help="Where to write.  [default: FOLDER/export]")
def export(folder: Path, formats: tuple[str, ...], to: Path | None) -> None:
    """Write the tables and figures of the run in FOLDER for a spreadsheet or a thesis."""
    _require_extra()
    from kdpnode.lab.report.export import WRITERS
    from kdpnode.lab.runs.folder import RunFolder

    results, to = RunFolder(folder).results(), to or folder / "export"
    to.mkdir(parents=True, exist_ok=True)
    for name in dict.fromkeys(formats or FORMATS):
        print_table([], [[path] for path in WRITERS[name](results, to)])


def _require_extra() -> None:
    if missing := [name for name in ("matplotlib", "scipy") if not find_spec(name)]:
        raise KdpError(
            f"The lab needs {' and '.join(missing)}, which come with kdpnode's lab extra. "
            "In its checkout, run: pip install '.[lab]'"
        )
