"""Rank each test's results, and say whether the first is a winner."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

import numpy as np

from sparseloom.pipeline.jobs.records import read_record
from sparseloom.pipeline.reporting.evidence import CONFIDENCE, Interval, Spread, paired_interval
from sparseloom.pipeline.reporting.measures import INPUT, LEARNING, RECOVERY, SECONDS, Measure, columns
from sparseloom.pipeline.reporting.scores import Score, Test, evaluations, image_scores

Stages = dict[str, str]
Group = tuple[tuple[str, str], ...]  # swept settings and their values, without the seed
ANY = "any"


class Sweep:
    """The variants' stages, with those that differ only in their seed together."""

    def __init__(self, variants: Iterable[tuple[dict[str, str], Stages]]) -> None:
        self.groups: dict[Group, list[Stages]] = defaultdict(list)
        for swept, stages in variants:
            self.groups[tuple(item for item in swept.items() if item[0] != "seed")].append(stages)
        self.values = self._values(self.groups)

    @staticmethod
    def _values(groups: Iterable[Group]) -> dict[str, list[str]]:
        found = defaultdict(list)
        for name, value in dict.fromkeys(item for group in groups for item in group):
            found[name].append(value)
        return dict(found)

    def describe(self, groups: Iterable[Group]) -> dict[str, str]:
        """Each setting's values among these groups."""
        return {
            name: ANY if len(values) == len(self.values[name]) > 1 else " | ".join(values)
            for name, values in self._values(groups).items()
        }


def labelled(name: str, settings: dict[str, str]) -> str:
    chosen = ", ".join(f"{key}={value}" for key, value in settings.items() if value != ANY)
    return f"{name} ({chosen})" if name and chosen else name or chosen


class Trial(NamedTuple):
    """One method on one test, with one seed."""

    scores: list[Score]
    learning_seconds: float | None
    seeded: bool

    def outcome(self) -> Hashable:
        """Equal for a shared result. Its folders can differ, as when a variant adds a noise level."""
        return repr(
            [(each.image, [item for item in each.values.items() if item[0] != SECONDS]) for each in self.scores]
        )

    def means(self) -> dict[str, float]:
        means = {name: fmean(each.values[name] for each in self.scores) for name in self.scores[0].values}
        return means if self.learning_seconds is None else {LEARNING: self.learning_seconds} | means


@dataclass(eq=False)
class Row:
    """One result, and every group that has it."""

    method: str
    trials: list[Trial]  # one for each seed; a single one if the seed does not reach the method
    groups: list[Group] = field(default_factory=list)
    settings: dict[str, str] = field(default_factory=dict)

    @cached_property
    def cells(self) -> dict[str, Spread]:
        means = [trial.means() for trial in self.trials]
        return {name: Spread.of([each[name] for each in means]) for name in means[0]}

    @property
    def label(self) -> str:
        return labelled(self.method, self.settings)

    @property
    def inputs(self) -> list[tuple[str, float]]:
        """Two results can be paired if they had the same images with the same damage."""
        return [(each.image, round(each.values.get(INPUT, 0), 6)) for each in self.trials[0].scores]

    def table(self, measure: str) -> np.ndarray:
        return np.array([[each.values[measure] for each in trial.scores] for trial in self.trials])


class Ranking:
    def __init__(self, test: Test, rows: list[Row]) -> None:
        self.test, self.title = test, f"{test.task.capitalize()}: {test.name}, {test.condition}"
        self.columns = columns(name for row in rows for name in row.cells)
        self.quality = next(name for name in self.columns if all(name in row.cells for row in rows))
        self.rows = sorted(rows, key=lambda row: -row.cells[self.quality].mean)
        self.gaps = [None, *map(self._gap, self.rows[1:])]  # by how much each is behind the first
        self.has_winner, self.verdict = self._judged()

    @property
    def measure(self) -> Measure:
        return self.columns[self.quality]

    @property
    def input_psnr(self) -> str:
        """Empty without clean images."""
        return " or ".join(sorted({f"{row.cells[INPUT].mean:.2f}" for row in self.rows if INPUT in row.cells}))

    def by_image(self) -> dict[str, list[float | None]]:
        """Each result's score, as a mean over seeds."""
        means = [dict(zip(dict(row.inputs), row.table(self.quality).mean(axis=0).tolist())) for row in self.rows]
        return {image: [each.get(image) for each in means] for own in means for image in own}

    def _gap(self, row: Row) -> Interval | None:
        first = self.rows[0]
        if row.inputs != first.inputs or len(row.inputs) < 2:
            return None
        return paired_interval(first.table(self.quality) - row.table(self.quality))

    def _judged(self) -> tuple[bool, str]:
        first, *others = self.rows
        if not others:
            return False, f"{first.label} is the only result."
        leads, gaps = f"No winner: {first.label} has the best mean, but", [gap for gap in self.gaps if gap]
        if any(row.inputs != first.inputs for row in others):
            return False, f"{leads} the results are not all for the same inputs."
        if not gaps:
            return False, f"{leads} one image cannot show that it is better."
        if close := [row for row, gap in zip(others, gaps) if not gap.low > 0]:
            more = f" and {len(close) - 1} more" if len(close) > 1 else ""
            return False, f"{leads} it cannot be told apart from {close[0].label}{more}."
        if any(len(row.trials) == 1 and row.trials[0].seeded for row in self.rows):
            return False, f"{leads} one seed cannot show that it is better. Sweep the seed to find out."
        mean, low, high = (format(value, self.measure.style) for value in gaps[0])
        lead = f"{mean} in {self.measure.label} ({CONFIDENCE:.0%} interval {low} to {high})"
        return True, f"Winner: {first.label}. It leads {others[0].label} by {lead}."


def _learning_seconds(stages: Stages, test: Test, method: str) -> float | None:
    """None for a baseline, which was not learned here."""
    roles = [f"model/{method}", *(["model/inpaint"] if (test.task, method) == ("inpaint", "lista") else [])]
    records = [read_record(Path(stages[role])) for role in roles if role in stages]
    return sum(record.get("metrics", {}).get("total_seconds", 0.0) for record in records) if records else None


def _trials(stages: Stages, seeded: Callable[[str], bool]) -> Iterable[tuple[Test, str, Trial]]:
    found, folders = defaultdict(list), evaluations(stages)
    for score in image_scores(stages):
        found[score.test, score.method].append(score)
    for (test, method), scores in found.items():
        folder = str(folders[test.task, method, test.name])
        yield test, method, Trial(scores, _learning_seconds(stages, test, method), seeded(folder))


def rank(sweep: Sweep, seeded: Callable[[str], bool]) -> list[Ranking]:
    """`seeded` tells whether the seed reaches the evaluation in a folder."""
    tests: dict[Test, dict[Hashable, Row]] = defaultdict(dict)
    for group, seeds in sweep.groups.items():
        found = defaultdict(list)
        for stages in seeds:
            for test, method, trial in _trials(stages, seeded):
                found[test, method].append(trial)
        for (test, method), trials in found.items():
            row = Row(method, trials if trials[0].seeded else trials[:1])
            tests[test].setdefault((method, *(each.outcome() for each in row.trials)), row).groups.append(group)
    for row in (row for rows in tests.values() for row in rows.values()):
        row.settings = sweep.describe(row.groups)
    return [Ranking(test, list(rows.values())) for test, rows in tests.items()]


def recoveries(sweep: Sweep) -> dict[str, dict[str, dict[str, Spread]]]:
    """Over seeds, by the variants that share it, the method and the measure."""
    shared = defaultdict(list)
    for group, seeds in sweep.groups.items():
        if "recovery" in seeds[0]:
            shared[tuple(stages["recovery"] for stages in seeds)].append(group)
    tables = {}
    for folders, groups in shared.items():
        seen = [read_record(Path(folder))["metrics"] for folder in folders]
        tables[labelled("", sweep.describe(groups))] = {
            method: {name: Spread.of([each[f"{name}/{method}"] for each in seen]) for name in RECOVERY}
            for method in dict.fromkeys(key.partition("/")[2] for key in seen[0])
        }
    return tables
