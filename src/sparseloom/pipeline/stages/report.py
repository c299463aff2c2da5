"""One self-contained page that ranks the results, with its tables as CSV and LaTeX, and its plots as vectors."""

import base64
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import jinja2
from matplotlib.figure import Figure

from sparseloom.core.files import write_bytes
from sparseloom.pipeline.jobs.job import Job
from sparseloom.pipeline.jobs.records import Record, read_record
from sparseloom.pipeline.names import file_name
from sparseloom.pipeline.reporting import plots
from sparseloom.pipeline.reporting.figures import encoded
from sparseloom.pipeline.reporting.measures import RECOVERY
from sparseloom.pipeline.reporting.provenance import Specs
from sparseloom.pipeline.reporting.ranking import Ranking, Sweep, labelled, rank, recoveries
from sparseloom.pipeline.reporting.scores import choices, evaluations, scores_csv
from sparseloom.pipeline.reporting.tables import summary_csv, summary_tex

TEMPLATE = Path(__file__).with_name("report.html.jinja")
MOST_ILLUSTRATED = 6
PLOTS, VECTORS = "plots", ("svg", "pdf")


class Picture(NamedTuple):
    name: str
    source: str
    caption: str

    @classmethod
    def of(cls, path: Path, caption: str) -> "Picture":
        kind = {".png": "png", ".svg": "svg+xml"}[path.suffix]
        return cls(path.stem, f"data:image/{kind};base64,{base64.b64encode(path.read_bytes()).decode()}", caption)


def _plots(ranking: Ranking, sweep: Sweep) -> Iterator[tuple[str, Figure, str]]:
    """Each with its name and caption."""
    score, seeds = ranking.measure.label, any(len(row.trials) > 1 for row in ranking.rows)
    bars = " Bars are the standard deviation between seeds." if seeds else ""
    for setting, values in sweep.values.items():
        if lines := plots.lines_along(ranking, sweep, setting):
            most = f" (the best {plots.MOST_LINES} lines)" if len(lines) == plots.MOST_LINES else ""
            caption = f"{score} against {setting}, for the methods that it changes{most}.{bars}"
            yield setting, plots.against_setting(ranking, setting, values, lines), caption
    if len(ranking.rows) > 1:
        most = f", for the best {plots.MOST_POINTS} results" if len(ranking.rows) > plots.MOST_POINTS else ""
        yield "time", plots.against_time(ranking), f"{score} against time{most}.{bars}"


def _saved_plots(folder: Path, ranking: Ranking, sweep: Sweep) -> Iterator[Picture]:
    for against, figure, caption in _plots(ranking, sweep):
        name = file_name("-".join([*ranking.test, against]))
        for kind in VECTORS:
            write_bytes(folder / f"{name}.{kind}", encoded(figure, kind))
        yield Picture.of(folder / f"{name}.svg", caption)


def _galleries(rankings: list[Ranking], sweep: Sweep) -> dict[str, list[Picture]]:
    """The first seed's figures, for the best groups."""
    ranked = (group for ranking in rankings for row in ranking.rows for group in row.groups[:1])
    galleries = {}
    for group in list(dict.fromkeys([*ranked, *sweep.groups]))[:MOST_ILLUSTRATED]:
        folder = Path(sweep.groups[group][0]["figures"])
        captions = read_record(folder)["captions"]
        galleries[labelled("", dict(group))] = [Picture.of(folder / name, text) for name, text in captions.items()]
    return galleries


def run(job: Job) -> Record:
    variants = [(each["swept"], each["stages"]) for each in job.settings["variants"]]
    sweep, specs = Sweep(variants), Specs(folder for _, stages in variants for folder in stages.values())
    tests = {str(folder): key[2] for _, stages in variants for key, folder in evaluations(stages).items()}
    rankings = rank(sweep, specs.seeded)
    (job.folder / PLOTS).mkdir(exist_ok=True)
    drawn = [list(_saved_plots(job.folder / PLOTS, ranking, sweep)) for ranking in rankings]
    page = jinja2.Template(TEMPLATE.read_text("utf-8"), autoescape=True, trim_blocks=True).render(
        rankings=rankings,
        choices=choices(variants),
        plots=drawn,
        sweep=sweep,
        n_variants=len(variants),
        recoveries=recoveries(sweep),
        recovery_columns=RECOVERY,
        galleries=_galleries(rankings, sweep),
        settings=specs.settings(),
        data=specs.data(tests),
        code_version=job.execution["code_version"],
    )
    write_bytes(job.folder / "report.html", page.encode(errors="backslashreplace"))
    write_bytes(job.folder / "scores.csv", scores_csv(variants))
    write_bytes(job.folder / "summary.csv", summary_csv(rankings))
    write_bytes(job.folder / "summary.tex", summary_tex(rankings))
    return {"plots": [f"{PLOTS}/{each.name}.{kind}" for own in drawn for each in own for kind in VECTORS]}
