"""Snakemake's habits: forcing, asking for a path, a module, the linter and its report."""

import json
import os
import re
import signal
import tarfile
import zipfile

import pytest
from support.project import rules_in, wait_for
from support.samples import REPOSITORY

from sparseloom.cli import main
from sparseloom.pipeline.config.yaml_input import read_pairs, without_dots
from sparseloom.pipeline.jobs.records import read_curve

OWN_RULE, AS_MODULE = re.findall(r"```snakemake\n(.*?)```", (REPOSITORY / "docs/rules.md").read_text(), re.DOTALL)
OWN = ("--snakefile", "Snakefile")


def test_the_linter_is_content(fresh):
    assert "Congratulations" in fresh.run("--lint")


def test_messages_say_method_test_set_and_variant(fresh):
    output = fresh.run("--dry-run", "--config", "sweep.lista.steps=[2, 3]", "lista.train_steps=7")
    assert "Scoring lista on tiny: denoise [lista.steps=3]" in output
    assert "Scoring split_merge on tiny: denoise [lista.steps=2; lista.steps=3]" in output
    assert "Training lista for 7 steps [lista.steps=2]" in output


@pytest.mark.parametrize(
    ("pair", "layer"),
    [
        ("seed=1", {"seed": 1}),
        ("data.train=007", {"data": {"train": "007"}}),
        ("data.train=a=b, c", {"data": {"train": "a=b, c"}}),
        ("data.test.mine=held-out", {"data": {"test": {"mine": "held-out"}}}),
        ("lista.pretrained=", {"lista": {"pretrained": None}}),
        ("sweep.lista.steps=[5, 10]", {"sweep": {"lista.steps": ["5", "10"]}}),
    ],
)
def test_dotted_keys_are_nested(pair, layer):
    assert read_pairs([without_dots(pair)]) == [layer]


def test_other_commands_take_dotted_keys_too(finished, monkeypatch, capsys):
    monkeypatch.chdir(finished.folder)
    for steps in (2, 3):
        assert main(["clean", "--config", f"lista.steps={steps}"]) == 0
        assert ("(current)" in capsys.readouterr().out) == (steps == 2)
    for pair, cause in {"lista.step=3": "did you mean steps", "lista.steps": "takes KEY=VALUE"}.items():
        assert main(["publish", "--config", pair]) == 1 and cause in capsys.readouterr().err


def test_a_forced_training_starts_afresh_and_resumes_when_killed(finished):
    (folder,) = finished.folder.glob("results/train_lista/*")
    before, old_curve, model = finished.finished(), read_curve(folder), finished.model("train_lista")
    process = finished.start("run", "--forcerun", "train_lista")
    first = wait_for(lambda: not (folder / ".restart").exists() and (now := read_curve(folder)) != old_curve and now)
    os.killpg(process.pid, signal.SIGKILL)
    process.communicate()
    finished.run("--nolock")
    curve = read_curve(folder)
    assert curve[: len(first)] == first and curve[0]["time"] > old_curve[-1]["time"] and len(curve) == len(old_curve)
    redone = sorted(name.split("/")[1] for name, _ in finished.finished().items() - before.items())
    assert redone == ["draw_figures", "evaluate", "report", "train_lista"] and finished.model("train_lista") == model
    record = finished.record("train_lista")
    assert old_curve[-1]["time"] < record["started"] < record["finished"]


def test_a_users_rule_follows_the_stable_paths_there_and_back(finished):
    def packed():
        with tarfile.open(finished.folder / "paper/supplement.tar") as archive:
            return {member.name.rpartition("/")[2]: archive.extractfile(member).read() for member in archive}

    (finished.folder / "Snakefile").write_text(OWN_RULE)
    first = (finished.folder / "results/scores.csv").read_bytes()
    assert rules_in(finished.run(*OWN, "--config", "evaluate.sigmas=15"))["evaluate"] == 2
    assert packed()["lista.safetensors"] == finished.model("train_lista") and b"sigma15" in packed()["scores.csv"]
    # The links go back without the user's rule, and to older files than its output.
    assert rules_in(finished.run()) == {}
    assert rules_in(finished.run(*OWN)) == {"paper": 1} and packed()["scores.csv"] == first


def test_as_a_module_it_runs_and_is_tracked_beside_the_users_handler(finished):
    (finished.folder / "Snakefile").write_text(AS_MODULE + '\nonstart:\n    print("my own start")\n')
    output = finished.run(*OWN)
    assert rules_in(output) == {"loom_draw_figures": 1, "loom_report": 1, "best_image": 1} and "my own start" in output
    assert "split_merge" in (finished.folder / "best.csv").read_text() and len(finished.runs()) == 2
    forced = finished.pending(*OWN, "--forcerun", "loom_merge")
    assert forced == rules_in(output) | {"loom_merge": 1, "loom_evaluate": 1}
    (finished.folder / "Snakefile").write_text(AS_MODULE.replace("    config:", '    prefix: "loom"\n    config:'))
    assert "takes no prefix" in finished.run(*OWN, succeeds=False)


def test_snakemakes_report_holds_the_figures(finished):
    finished.run("--report", "all.zip")
    with zipfile.ZipFile(finished.folder / "all.zip") as archive:
        held = {name.rpartition("/")[2] for name in archive.namelist()}
    drawn = {name for name in finished.record("draw_figures")["figures"] if name.endswith(".png")}
    assert "atoms.png" in drawn and held >= drawn | {"report.html", "scores.csv", "summary.csv", "summary.tex"}


def test_a_run_rebuilds_what_is_lost_and_names_it(finished, reference):
    def one(pattern):
        return min(finished.folder.glob(f"results/{pattern}"))

    deleted = [
        one("train_lista/*/model.safetensors"),
        one("draw_figures/*/atoms.png"),
        one("prepare_images/*/pixels.f32"),
    ]
    damaged = [one("evaluate/*/record.json"), one("report/*/scores.csv"), one("learn_shards/*/atoms-*")]
    curve, merged = read_curve(deleted[0].parent), finished.record("merge")
    for path in deleted:
        path.unlink()
    for path in (*damaged, one(".inventory.json"), one(".published.json")):
        path.write_text("{")
    output = finished.run()
    assert all(f"{path.relative_to(finished.folder)} is missing" in output and path.exists() for path in deleted)
    assert all(f"{path.relative_to(finished.folder)} is damaged" in output for path in damaged)
    assert json.loads(damaged[0].read_text())["rows"] and one("report/*/scores.csv.damaged").read_text() == "{"
    assert finished.model("train_lista") == reference.model("train_lista") and "Traceback" not in output
    assert read_curve(deleted[0].parent) == curve and finished.record("merge") == merged
    assert finished.pending() == {}


def test_an_error_after_the_last_job_fails_the_run(finished):
    (manifest,) = finished.folder.glob("results/variants/*.json")
    manifest.unlink()
    manifest.mkdir()
    output = finished.run(succeeds=False)
    assert manifest.name in output and "Traceback" not in output


def test_the_reports_tables_and_plots_have_stable_paths(reference):
    (report,) = reference.folder.glob("results/report/*")
    for name in ("summary.csv", "summary.tex", "plots"):
        assert (reference.folder / "results" / name).resolve(strict=True) == report.resolve() / name
