"""The report, on jobs whose scores are made up so that the right answer is known."""

import csv
import html
import itertools
import re
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from matplotlib.text import Text
from scipy import stats

from sparseloom.core.files import write_json
from sparseloom.pipeline.jobs.job import RECORD, Code, InputFile, Job
from sparseloom.pipeline.reporting import plots
from sparseloom.pipeline.reporting.evidence import paired_interval
from sparseloom.pipeline.reporting.ranking import Sweep, rank
from sparseloom.pipeline.reporting.tables import tex_text
from sparseloom.pipeline.stages import report

IMAGES = np.array([24.0, 31.0, 27.0, 35.0, 29.0])  # far more apart than the methods
SEEDS = (0, 1, 2)


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def job(rule, settings, record, inputs=None, files=None):
    made = Job(rule, Code("", (), "", {}), settings, inputs or {}, files or {}, {"code_version": "1.0"})
    made.save()
    write_json(made.folder / RECORD, record)
    return str(made.folder)


def scored(method, psnr, seed=None, test="set", given=20.17, **others):
    """The stages of a method. Without a seed it is a baseline, which has no model."""
    rows = [
        {"image": f"{n}.png", "condition": "real", "scores": {"psnr": p, "seconds": 0.1, "input_psnr": given} | others}
        for n, p in enumerate(psnr)
    ]
    files = {"images": [InputFile(row["image"], f"/private/photos/{row['image']}", "0") for row in rows]}
    learned = {"seed": seed, "filters": 64}, {"metrics": {"total_seconds": 3.0}}
    model = {} if seed is None else {f"model/{method}": job("train_lista", *learned)}
    return model | {
        f"scores/denoise/{method}/{test}": job("evaluate", {"id": hash(str(rows))}, {"rows": rows}, model, files)
    }


def written(variants):
    """The page as plain text, the rows of summary.csv, and the report's folder."""
    figures = {"figures": job("draw_figures", {}, {"figures": [], "captions": {}})}
    folder = Path(job("report", {"variants": [{"swept": a, "stages": b | figures} for a, b in variants]}, {}))
    report.run(Job.read(folder))
    text = " ".join(html.unescape(re.sub(r"<[^>]*>", " ", (folder / "report.html").read_text())).split())
    with (folder / "summary.csv").open(encoding="utf-8-sig") as file:
        return text, list(csv.DictReader(file)), folder


def two_settings():
    """`steps` gains 0.5 dB each for the network, `atoms` 0.1 for the dictionary, and nothing reaches the baseline."""
    return [
        (
            {"seed": str(seed), "steps": str(steps), "atoms": str(atoms)},
            scored("lista", IMAGES + steps / 2 + seed / 100, seed)
            | scored("standard", IMAGES + atoms / 10 + seed / 100, seed)
            | scored("mine", IMAGES, mae=2.5),
        )
        for seed, steps, atoms in itertools.product(SEEDS, (10, 2), (1, 3))
    ]


def test_a_sweep_is_ranked_with_each_shared_result_once():
    text, rows, folder = written(two_settings())
    assert [(row["method"], row["steps"], row["atoms"], row["seeds"], row["winner"]) for row in rows] == [
        ("lista", "10", "any", "3", "True"),
        ("lista", "2", "any", "3", "False"),
        ("standard", "any", "3", "3", "False"),
        ("standard", "any", "1", "3", "False"),
        ("mine", "any", "any", "1", "False"),
    ]
    assert [float(rows[1][name]) for name in ("psnr_mean", "psnr_sd", "behind")] == pytest.approx([30.21, 0.01, 4])
    assert (rows[4]["mae_mean"], rows[4]["learning_seconds_mean"], rows[0]["mae_mean"]) == ("2.5", "", "")
    expected = ("Winner: lista (steps=10)", "input's PSNR is 20.17 dB", "test set: images photos 5", "seed 0 | 1 | 2")
    assert all(part in text for part in expected) and "private" not in text
    assert r"\textbf{\boldmath $34.21 \pm 0.01$}" in (folder / "summary.tex").read_text()
    for name in ("steps", "atoms", "time"):
        assert (folder / f"plots/denoise-set-real-{name}.pdf").read_bytes().startswith(b"%PDF")
        assert not ElementTree.parse(folder / f"plots/denoise-set-real-{name}.svg").findall(".//{*}image")


def test_a_setting_is_plotted_in_order_with_the_seeds_deviation():
    (ranking,) = rank(sweep := Sweep(two_settings()), lambda folder: bool(Job.read(Path(folder)).inputs))
    lines = plots.lines_along(ranking, sweep, "steps")
    (axes,) = plots.against_setting(ranking, "steps", sweep.values["steps"], lines).axes
    assert list(lines) == ["lista"] and [label.get_text() for label in axes.get_xticklabels()] == ["2", "10"]
    (bars,) = axes.containers[0].lines[2]
    np.testing.assert_allclose(np.array(bars.get_segments())[..., 1], [[30.2, 30.22], [34.2, 34.22]])


@pytest.mark.parametrize(
    ("gains", "options", "verdict"),
    [
        (np.full((3, 5), 0.05), {}, "Winner: a. It leads b by 0.05"),
        (np.tile([[0.9], [-0.4], [0.1]], 5), {}, "cannot be told apart from b"),
        (np.tile([2.0, -0.3, 0.1, -0.2, 0.0], (3, 1)), {}, "cannot be told apart from b"),
        (np.zeros((3, 5)), {}, "cannot be told apart from b"),
        (np.ones((1, 5)), {}, "one seed cannot show"),
        (np.ones((3, 1)), {}, "one image cannot show"),
        (np.ones((3, 5)), {"given": 25.0}, "not all for the same inputs"),
    ],
    ids=["steady", "a lucky seed", "a lucky image", "a tie", "one seed", "one image", "other noise"],
)
def test_a_winner_needs_seeds_and_images_to_agree(gains, options, verdict):
    base = IMAGES[: gains.shape[1]]
    variants = [
        ({"seed": str(seed)}, scored("a", base + gain, seed, **options) | scored("b", base, seed))
        for seed, gain in enumerate(gains)
    ]
    (ranking,) = rank(Sweep(variants), lambda folder: True)
    assert verdict in ranking.verdict and ranking.has_winner == verdict.startswith("Winner")


def test_the_interval_is_students_for_one_seed_and_covers_with_several(random):
    differences = random.standard_normal((1, 9))
    assert paired_interval(differences)[1:] == pytest.approx(stats.ttest_1samp(differences[0], 0).confidence_interval())
    for by_seed, by_image in ((1, 0), (0, 1), (1, 1)):
        draws = sum(
            scale * random.standard_normal((2000, *shape))
            for scale, shape in ((by_seed, (3, 1)), (by_image, (1, 12)), (0.3, (3, 12)))
        )
        assert 0.92 < np.mean([low < 0 < high for _, low, high in map(paired_interval, draws)]) < 0.99


def test_recovery_is_the_mean_over_seeds_and_shown_once():
    def recovery(seed):
        metrics = {"percent/standard": 80 + 5 * seed, "error_db/standard": -20, "seconds/standard": 1}
        return {"recovery": job("recover_atoms", {"seed": seed}, {"metrics": metrics})}

    text, rows, folder = written([({"seed": str(s), "steps": steps}, recovery(s)) for s in SEEDS for steps in "12"])
    assert text.count("standard 85.0 ± 5.0") == 1 and not rows and (folder / "plots").is_dir()


def test_users_text_stays_text():
    name = r"=1+1 <b>\input{x}$a_b^%&#~"
    stages = [scored("a", IMAGES + gain, test=name, **{name: 1.0}) for gain in (0, 1)]
    text, rows, folder = written([({"loss": f"{name}{n}"}, each) for n, each in enumerate(stages)])
    assert f"Winner: a (loss={name}1)" in text and "<b>" not in (folder / "report.html").read_text()
    assert (rows[0]["test"], rows[0]["loss"], rows[0][f"'{name}_mean"]) == (f"'{name}", f"'{name}1", "1.0")
    assert f"'{name}" in (folder / "scores.csv").read_text().splitlines()[0].split(",")
    safe = r"=1+1 \textless{}b\textgreater{}\textbackslash{}input\{x\}\$a\_b\textasciicircum{}\%\&\#\textasciitilde{}"
    tex = (folder / "summary.tex").read_text()
    assert tex_text(name) == safe and tex.count(safe) == tex.count("=1+1") >= 4 and tex_text("a\n\nb") == "a  b"


@pytest.mark.parametrize("values", [[str(2**n) for n in range(30)], [f"/a/long/path/to/images/{n}" * 2 for n in "abc"]])
def test_labels_do_not_overprint(values):
    variants = [
        ({"data.train": value, "lista.thresholds": other}, scored("split_merge", IMAGES + 1e-3 * n))
        for n, (value, other) in enumerate(itertools.product(values, ("proportional", "constant")))
    ]
    (ranking,) = rank(sweep := Sweep(variants), lambda folder: False)
    lines = plots.lines_along(ranking, sweep, "data.train")
    for figure in (plots.against_time(ranking), plots.against_setting(ranking, "data.train", values, lines)):
        figure.draw_without_rendering()
        figure.set_layout_engine("none")
        drawn = []
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(Text, "draw", lambda text, _, drawn=drawn: drawn.append(text))
            figure.draw_without_rendering()
        boxes = [text.get_window_extent() for text in dict.fromkeys(drawn) if text.get_visible() and text.get_text()]
        assert len(boxes) > 8 and not any(a.overlaps(b) for a, b in itertools.combinations(boxes, 2))
        assert all(figure.bbox.contains(*corner) for box in boxes for corner in box.corners())
