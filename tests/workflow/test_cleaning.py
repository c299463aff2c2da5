import os
import shutil
from pathlib import Path

import pytest

from sparseloom.cli import main
from sparseloom.pipeline.config.loading import load_settings
from sparseloom.pipeline.jobs import ownership
from sparseloom.pipeline.jobs.links import NAMED, named_folder
from sparseloom.pipeline.jobs.plan import Plan
from sparseloom.pipeline.jobs.variant import stored_variants

EVERY_STAGE = {
    "evaluate": {"methods": ["dct", "standard", "split_merge", "lista"], "recovery_trials": 1},
    "inpaint": {"methods": ["lista"]},
    "restore": {"input": "test"},
}


@pytest.fixture
def here(finished, monkeypatch):
    monkeypatch.chdir(finished.folder)
    return finished


@pytest.fixture
def clean(capsys):
    def call(*flags, status=0):
        assert main(["clean", *flags]) == status
        return "".join(capsys.readouterr())

    return call


def contents():
    """Every file and link in results/, but for our own locks and notes at its top."""
    paths = (Path(parent, name) for parent, folders, files in os.walk("results") for name in (*folders, *files))
    kept = (path for path in paths if not str(path).startswith("results/.") and (path.is_symlink() or path.is_file()))
    return {path: path.readlink() if path.is_symlink() else path.read_bytes() for path in kept}


def test_no_change_of_settings_or_code_makes_a_recorded_run_unused(here, clean, monkeypatch):
    before, (run,) = contents(), stored_variants()
    assert f"{run.name} (current)" in clean("--delete")
    for flags in (["--preset", "smoke"], ["--config", "preset=smoke"], ["--config", "seed=5"]):
        listing = clean(*flags, "--delete")
        assert run.key in listing and "(current)" not in listing and "Removed 0 unused" in listing
    monkeypatch.setattr("sparseloom.pipeline.jobs.job.code_digests", lambda *_: {"core.errors": "another release"})
    assert "(current)" not in clean("--delete") and contents() == before


def test_a_named_run_goes_but_for_what_others_need(here, clean):
    before, (run,) = contents(), stored_variants()
    here.configure(lista={"steps": 3})
    assert "1 run(s) and 4 unused" in clean("--run", run.name) and contents() == before
    clean("--run", run.key, "--delete")
    gone = {path.parts[1] for path in before.keys() - contents().keys()}
    assert gone == {"train_lista", "evaluate", "draw_figures", "report"} | {
        "variants",
        "by-name",
        "report.html",
        "scores.csv",
        "summary.csv",
        "summary.tex",
        "plots",
    }
    assert all(path.exists() for path in contents()) and not stored_variants()
    assert here.pending() == {"train_lista": 1, "evaluate": 1, "draw_figures": 1, "report": 1}


def test_results_that_no_run_refers_to_go_by_default(here, clean):
    stored_variants()[0].manifest.unlink()
    assert "Removed 0 unused" in clean("--delete")
    clean("--config", "seed=1", "--delete")
    assert [folder.parent.name for folder in ownership.job_folders()] == ["prepare_images"]


def test_an_unknown_or_shared_name_and_a_damaged_manifest_remove_nothing(here, clean):
    Plan(load_settings({"lista": {"validate_every": 5}})).freeze()
    first, second = stored_variants()
    second.name = first.name
    second.save()
    before = contents()
    assert "no run 'other'" in clean("--run", first.key, "other", "--delete", status=1)
    assert f"{first.key}, {second.key}" in clean("--run", first.name, "--delete", status=1)
    first.manifest.write_text("{")
    assert f"{first.manifest} is damaged" in clean("--config", "seed=1", "--delete", status=1)
    assert contents() == before | {first.manifest: b"{"}


def test_all_that_we_wrote_goes_and_nothing_else(fresh, clean, monkeypatch):
    monkeypatch.chdir(fresh.folder)
    (fresh.folder / "test/inner").mkdir()
    shutil.copy("test/d.png", "test/inner/e.png")
    fresh.configure(**EVERY_STAGE).configure(
        evaluate={"recovery_trials": 0},
        dictionary={"refine_as_jobs": True, "refine_passes": 1, "standard_passes": 2},
        inpaint={"train_steps": 2},
        restore={"files_per_job": 1},
    ).run()
    ours, (run,) = contents(), stored_variants()
    (named,), model = Path("results/by-name").iterdir(), Path(run.stages["model/lista"])
    shutil.copytree(model, Path("results/keep", model.name))
    shutil.copytree(named, named.with_name("copy"), symlinks=True)
    for folder in (*ownership.job_folders(), named, named / "restored", Path("results"), Path("results/variants")):
        for name in ("notes.json", "model-best.safetensors", "mine.png"):
            (folder / name).write_text("mine")
        (folder / "unmounted").symlink_to("/absent")
        (folder / "pictures").symlink_to(fresh.folder / "train")
    (named / "best.safetensors").symlink_to((named / "lista.safetensors").readlink())
    (model / "empty").mkdir()
    theirs = {path: content for path, content in contents().items() if path not in ours}
    assert f"{model} stays" in clean("--run", run.key, "--delete")
    assert contents() == theirs and (model / "empty").is_dir() and len(list(Path("train").iterdir())) == 3


def test_every_planned_stage_and_model_is_known(fresh, monkeypatch):
    monkeypatch.chdir(fresh.configure(**EVERY_STAGE).folder)
    plan = Plan(load_settings())
    assert {job.rule for job in plan.jobs.values()} == set(ownership.OUTPUTS)
    stages = {role: Path(folder).parent.name for role, folder in plan.variants[0].stages.items()}
    linked = {role: rule for role, rule in stages.items() if role.startswith(("model/", "figures", "restored"))}
    assert linked == {role: rule for role, rule, _ in NAMED.values()}


def test_a_run_replaces_only_its_own_links(here):
    (run,), plan = stored_variants(), Plan(load_settings())
    named, scores = named_folder(run), Path("results/scores.csv")
    (named / "best.safetensors").symlink_to((named / "lista.safetensors").readlink())
    (named / "dct.safetensors").symlink_to(f"../../build_dct/{'0' * 16}/model.safetensors")  # an earlier run's
    for link in (named / "figures", named / "lista.safetensors", Path("results/report.html"), scores):
        link.unlink()
    (named / "figures").mkdir()
    for path in (named / "figures/mine.png", named / "lista.safetensors"):
        path.write_text("mine")
    Path("results/report.html").symlink_to("/absent")
    scores.symlink_to(f"report/{'0' * 16}/scores.csv")
    output = here.run("--forcerun", "link_report", "link_model", "link_figures")
    assert not (named / "dct.safetensors").is_symlink() and (named / "best.safetensors").is_symlink()
    assert (named / "figures/mine.png").read_text() == (named / "lista.safetensors").read_text() == "mine"
    assert Path("results/report.html").readlink() == Path("/absent")
    assert scores.resolve() == Path(plan.report, "scores.csv").resolve()
    assert f"This run's is {plan.report}/report.html" in output
