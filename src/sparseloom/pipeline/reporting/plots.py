"""A ranking's plots: its score against each swept setting, and against time. Only legends name the results."""

import re
import textwrap
from collections import defaultdict
from typing import Any

from matplotlib.figure import Figure

from sparseloom.pipeline.reporting.measures import TIMES
from sparseloom.pipeline.reporting.ranking import Group, Ranking, Row, Sweep, labelled

MOST_LINES, MOST_POINTS, MOST_TICKS = 6, 10, 12
MARKERS = "osD^vP*Xph"
LINE_INCHES = 0.19  # of a legend's text

Line = dict[str, Row]  # by the setting's value


def _wrapped(text: str, width: int, lines: int = 3) -> str:
    return textwrap.fill(text.encode(errors="replace").decode(), width, max_lines=lines, placeholder=" …")


def _figure(width: float, labels: list[str], more_inches: float = 0.0) -> Figure:
    """With room below for a legend of these labels."""
    lines = sum(label.count("\n") + 1.3 for label in labels)
    return Figure((width, 3.2 + more_inches + LINE_INCHES * lines), layout="constrained")


def _points(axes: Any, places: list[float], rows: list[Row], quality: str, number: int, **style: Any) -> Any:
    means, deviations = zip(*((row.cells[quality].mean, row.cells[quality].deviation or 0) for row in rows))
    axes.grid(alpha=0.3)
    return axes.errorbar(places, means, deviations, color=f"C{number}", marker=MARKERS[number], capsize=3, **style)


def lines_along(ranking: Ranking, sweep: Sweep, setting: str) -> dict[str, Line]:
    """One for each method and values of the other settings, if this setting changes its result.

    Each method's best comes first, then each method's second best, and so on.
    """
    found: dict[tuple[str, Group], Line] = defaultdict(dict)
    for row in ranking.rows:
        for group in row.groups:
            found[row.method, tuple(item for item in group if item[0] != setting)][dict(group)[setting]] = row
    shared: dict[str, dict[frozenset[tuple[str, Row]], list[Group]]] = defaultdict(lambda: defaultdict(list))
    for (method, others), line in found.items():
        if len(set(line.values())) > 1:
            shared[method][frozenset(line.items())].append(others)
    lines = [
        (place, labelled(method, sweep.describe(groups)), dict(points))
        for method, own in shared.items()
        for place, (points, groups) in enumerate(own.items())
    ]
    return {label: line for _, label, line in sorted(lines, key=lambda each: each[0])[:MOST_LINES]}


def against_setting(ranking: Ranking, setting: str, values: list[str], lines: dict[str, Line]) -> Figure:
    """The values are evenly spaced, and the lines a little apart, so that no label or bar hides another."""
    if all(re.fullmatch(r"-?[\d.]+(e[+-]?\d+)?", value) and value.count(".") < 2 for value in values):
        values = sorted(values, key=float)
    labels, step = [_wrapped(label, 58) for label in lines], -(-len(values) // MOST_TICKS)
    ticks = [_wrapped(value, 18, 2) for value in values[::step]]
    upright = len(ticks) * (max(map(len, ticks)) + 2) > 48
    figure, handles = _figure(5.2, labels, 1.2 * upright), []
    axes = figure.subplots()
    for number, line in enumerate(lines.values()):
        shift, present = 0.04 * (number - (len(lines) - 1) / 2), [value for value in values if value in line]
        places = [values.index(value) + shift for value in present]
        handles.append(_points(axes, places, [line[value] for value in present], ranking.quality, number))
    axes.set_xticks(range(0, len(values), step), ticks, rotation=90 * upright)
    axes.set(xlabel=setting, ylabel=ranking.measure.label, xlim=(-0.4, len(values) - 0.6))
    axes.ticklabel_format(axis="y", useOffset=False)
    figure.legend(handles, labels, loc="outside lower center", frameon=False)
    return figure


def against_time(ranking: Ranking) -> Figure:
    rows, times = ranking.rows[:MOST_POINTS], [name for name in TIMES if name in ranking.columns]
    labels = [_wrapped(f"{rank}. {row.label}", 52) for rank, row in enumerate(rows, 1)]
    halves = labels[: (len(labels) + 1) // 2], labels[(len(labels) + 1) // 2 :]
    figure, handles = _figure(10, max(halves, key=lambda half: len("".join(half)))), {}
    panels = figure.subplots(1, len(times), sharey=True, squeeze=False)[0]
    for axes, name in zip(panels, times):
        for number, row in enumerate(rows):
            if name in row.cells:
                handles[number] = _points(axes, [row.cells[name].mean], [row], ranking.quality, number, linestyle="")
        axes.set_xlabel(TIMES[name].label)
        axes.locator_params(axis="x", nbins=5)
        axes.ticklabel_format(useOffset=False)
    panels[0].set_ylabel(ranking.measure.label)
    shown = sorted(handles)
    entries = [handles[number] for number in shown], [labels[number] for number in shown]
    figure.legend(*entries, loc="outside lower center", ncols=2, frameon=False)
    return figure
