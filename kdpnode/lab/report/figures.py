"""Draw the figures. Bands and whiskers are 95% confidence intervals.

Each is one column wide, so it can be read on a phone and fits a thesis. Curves that could hide
each other get a panel each.
"""

from collections.abc import Iterator, Sequence
from itertools import cycle
from math import ceil, log10
from textwrap import fill
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, MaxNLocator, NullFormatter

from kdpnode.lab.claims import target_m, title
from kdpnode.lab.estimates import Estimate
from kdpnode.lab.report.tables import label
from kdpnode.lab.results import Results, Score, Shifts, SystemResult

WIDTH_IN = 4.4
MAX_PANELS = 12
# Okabe and Ito's palette, which colour-blind readers can tell apart.
_BLUE, _RED, _GREEN, _PINK, _ORANGE = "#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00"
_LINES = list(zip([_BLUE, _RED, _GREEN, _PINK, _ORANGE, "#000000"], "osD^vP", strict=True))
_GUIDE: dict[str, Any] = {"color": "#555555", "linewidth": 1, "dashes": (3, 2), "zorder": 1}
_PLAIN = FuncFormatter(lambda value, _: f"{value:,.10g}")

STYLE: dict[Any, Any] = {
    "font.size": 10,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "axes.titlesize": 10,
    "axes.titlelocation": "left",
    "figure.titlesize": 11,
    "figure.titleweight": "bold",
    "figure.labelsize": 10,
    "grid.color": "#e6e6e6",
    "legend.frameon": False,
    "text.parse_math": False,  # Names come from users.
    "svg.hashsalt": "kdpnode",
    "pdf.fonttype": 42,
}


def figures(results: Results) -> Iterator[tuple[str, Figure]]:
    if scored := [(label(s, results.swept), s.score) for s in results.systems if s.score]:
        yield "figure5", _response_times(scored)
        yield "figure6", _risks(scored[:MAX_PANELS], results.users)
        if results.swept:
            yield "sweep", _sweep(results)
    if results.upkeep:
        yield "upkeep", _upkeep(results)
    if results.shifts and results.shifts.exposures:
        yield "timing", _shifts(results.shifts)
    if results.homes:
        yield "homes", _homes(results)


def _figure(heading: str, height_in: float) -> Figure:
    figure = Figure(figsize=(WIDTH_IN, height_in), layout="constrained")
    figure.suptitle(heading, x=0.02, ha="left")
    return figure


def _whiskers(estimates: Sequence[Estimate]) -> list[list[float]]:
    return [[e.value - e.low for e in estimates], [e.high - e.value for e in estimates]]


def _rows(axes: Axes, names: Sequence[str], width: int = 20) -> None:
    axes.set_yticks(range(len(names)), [fill(name, width) for name in names])
    axes.set_ylim(len(names) - 0.5, -0.5)
    axes.grid(axis="y", visible=False)


def _response_times(scored: list[tuple[str, Score]]) -> Figure:
    figure = _figure("Mean response time", 1.1 + 0.4 * len(scored))
    axes, times = figure.subplots(), [score.mt_ms for _, score in scored]
    values = [time.value for time in times]
    axes.barh(range(len(times)), values, 0.6, xerr=_whiskers(times), color=_BLUE, capsize=3)
    for row, time in enumerate(times):
        text = f"{time.value:,.0f}"
        axes.annotate(text, (time.high, row), (5, 0), textcoords="offset points", va="center")
    _rows(axes, [name for name, _ in scored])
    axes.set(xlabel="MT, simulated ms", xlim=(0, 1.25 * max(time.high for time in times) + 1))
    axes.grid(visible=False)
    return figure


def _risks(scored: list[tuple[str, Score]], users: int) -> Figure:
    columns = min(2, len(scored))
    rows = ceil(len(scored) / columns)
    figure = _figure("Chance of naming the asker (DR)", 1.2 + 1.55 * rows)
    panels = figure.subplots(rows, columns, sharey=True, squeeze=False).ravel()
    for axes, (name, score) in zip(panels, scored, strict=False):
        hours, first = np.arange(1, len(score.dr) + 1), axes is panels[0]
        lows, highs = [e.low for e in score.dr], [e.high for e in score.dr]
        axes.fill_between(hours, lows, highs, color=_BLUE, alpha=0.15, linewidth=0)
        for curve, text, style in (
            (score.dr, "strongest attacker", {"color": _BLUE, "linewidth": 3}),
            (score.dr_without_sender, "not told the sender", {"color": _ORANGE, "dashes": (2, 2)}),
        ):
            marker = "o" if len(hours) < 4 else None
            axes.plot(hours, [e.value for e in curve], label=text * first, marker=marker, **style)
        ends = (f"{hour.value:.2g}" for hour in (score.dr[0], score.dr[-1]))
        axes.set_title(f"{fill(name, 22)}\n{' → '.join(ends)}")
        axes.set(ylim=(-0.1, 1.1), yticks=[0, 0.5, 1])
        axes.xaxis.set_major_locator(
            MaxNLocator(4, integer=True, steps=[1, 2, 3, 6], min_n_ticks=1)
        )
    for axes in panels[len(scored) - columns : len(scored)]:
        axes.set_xlabel("Hour")
    for spare in panels[len(scored) :]:
        spare.remove()
    figure.legend(loc="outside lower center", ncols=2, title=f"A blind guess has {1 / users:.2g}.")
    return figure


def _sweep(results: Results) -> Figure:
    """The setting with most values runs along the axis. The rest make one line each."""
    values = [system.settings.values() for system in results.systems]
    along, *rest = sorted(results.swept, key=lambda n: -len({v[n] for v in values if n in v}))
    lines: dict[str, dict[float, tuple[SystemResult, Score]]] = {}
    for system in results.systems:
        if system.score and (value := system.settings.values().get(along)) is not None:
            lines.setdefault(label(system, rest), {})[value] = system, system.score
    ticks = sorted({value for line in lines.values() for value in line})
    figure = _figure(f"Sweep over {along}", 7.2 + 0.22 * len(lines))
    risk, time, resorts, splits = panels = figure.subplots(4, sharex=True)
    for number, ((name, line), (colour, marker)) in enumerate(zip(lines.items(), cycle(_LINES))):
        shift = 0.3 * ((number + 0.5) / len(lines) - 0.5)  # So that equal values stay visible.
        places = [ticks.index(value) + shift for value in sorted(line)]
        points, style = [line[value] for value in sorted(line)], {"color": colour, "marker": marker}
        for axes, shown in (
            (risk, [score.dr[-1] for _, score in points]),
            (time, [score.mt_ms for _, score in points]),
        ):
            axes.errorbar(places, [e.value for e in shown], _whiskers(shown), capsize=2, **style)
        counts = [system.rings for system, _ in points]
        resorts.plot(
            places, [100 * c.resorts / max(1, c.moves) for c in counts], label=name, **style
        )
        splits.plot(places, [100 * c.splits / max(1, c.moves) for c in counts], **style)
    texts = f"DR in hour {results.hours}", "MT, ms", "Re-sorts in 100 moves", "Splits in 100 moves"
    for axes, text in zip(panels, texts, strict=True):
        top = axes.get_ylim()[1]
        axes.set(title=text, ylim=(-0.08 * top, 1.05 * top))
    splits.set_xticks(range(len(ticks)), [f"{value:g}" for value in ticks])
    splits.set_xlabel(along)
    if lines:
        figure.legend(loc="outside lower center")
    return figure


def _upkeep(results: Results) -> Figure:
    figure = _figure("KiB a day for each device", 5.8)
    queries, panels = np.geomspace(1, 10_000, 41), figure.subplots(2, sharex=True, sharey=True)
    for axes, way, text in zip(
        panels, ("still", "driving"), ("Standing still", "Driving"), strict=True
    ):
        for number, (each, (colour, marker)) in enumerate(zip(results.upkeep, cycle(_LINES))):
            total = (getattr(each, way).bytes.value + queries * each.query.bytes.value) / 1024
            name, marks = title(each.name) * (way == "still"), (2 * number % 10, 10)
            axes.loglog(queries, total, color=colour, marker=marker, markevery=marks, label=name)
        axes.set_title(text)
        for axis in (axes.xaxis, axes.yaxis):
            axis.set_major_formatter(_PLAIN)
            axis.set_minor_formatter(NullFormatter())
    panels[1].set_xlabel("Queries a day")
    figure.legend(loc="outside lower center", ncols=2)
    return figure


def _shifts(shifts: Shifts) -> Figure:
    habits = list({each.habit: None for each in shifts.exposures})
    figure = _figure("Naming the asker under shifts", 1.6 + 2 * len(habits))
    panels = figure.subplots(len(habits), sharex=True, squeeze=False).ravel()
    for axes, habit in zip(panels, habits, strict=True):
        for variant, text, shift, (colour, marker) in (
            ("default", "the default", -0.15, _LINES[0]),
            ("on demand", "fetching when asked", 0.15, _LINES[1]),
        ):
            shown = [e for e in shifts.exposures if (e.habit, e.variant) == (habit, variant)]
            chances, rows = [each.chance for each in shown], np.arange(len(shown)) + shift
            axes.errorbar(
                [chance.value for chance in chances],
                rows,
                xerr=_whiskers(chances),
                fmt=marker,
                color=colour,
                capsize=2,
                label=text * (axes is panels[0]),
            )
        blind = next(
            e.blind for e in shifts.exposures if (e.habit, e.variant) == (habit, "default")
        )
        name = "blind guess" * (axes is panels[0])
        axes.axvline(blind.value, label=name, **_GUIDE)
        _rows(axes, [each.attacker for each in shown], 16)
        axes.set_title(f"Asking {habit}")
    # An attacker can do worse than a blind guess, so the axis must reach 0.
    linear = 10 ** ceil(log10(blind.value))
    axes.set_xscale("symlog", linthresh=linear)
    axes.set_xlim(-0.15 * linear, 1.5)
    axes.xaxis.set_major_formatter(_PLAIN)
    panels[-1].set_xlabel("Chance, over all queries")
    figure.legend(loc="outside lower center", ncols=2)
    return figure


def _homes(results: Results) -> Figure:
    figure = _figure("How far an attacker misses a home", 1.6 + 0.48 * len(results.homes))
    axes, rows = figure.subplots(), np.arange(len(results.homes))
    for shown, text, shift, (colour, marker) in (
        ([home.error_m for home in results.homes], "from anchors", -0.15, _LINES[0]),
        ([home.told_m for home in results.homes], "told the shared noise", 0.15, _LINES[1]),
    ):
        values, errors = [each.value for each in shown], _whiskers(shown)
        axes.errorbar(
            values, rows + shift, xerr=errors, fmt=marker, c=colour, capsize=2, label=text
        )
    axes.axvline(target_m(results), label="target", **_GUIDE)
    _rows(axes, [home.habit for home in results.homes], 22)
    axes.set(xlabel="Median error, m", xlim=(0, None))
    figure.legend(loc="outside lower center", ncols=2)
    return figure
