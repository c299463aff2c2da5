"""What release 0.1.1 stored still opens, and what its manual showed still runs. See store_sample.py."""

import json
import re
import shlex
import sqlite3
import tarfile
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
import tifffile
from PIL import Image
from support.project import Project
from support.samples import REPOSITORY, camera, cat, noisy
from support.tracking import publish

import sparseloom
from sparseloom import cli
from sparseloom.pipeline.config.loading import expand, load_settings

SAMPLE = Path(__file__).with_name("0.1.1")


def snippets(language):
    return re.findall(rf"```{language}\n(.*?)```", (SAMPLE / "snippets.txt").read_text(), re.DOTALL)


COMMANDS = sorted({tuple(shlex.split(line, comments=True)) for line in "".join(snippets("sh")).splitlines()})


@pytest.fixture(autouse=True)
def in_tmp_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def old(tmp_path):
    """The project, far from where it was made."""
    with tarfile.open(SAMPLE / "project.tar.xz") as archive:
        archive.extractall(tmp_path, filter="tar")
    return Project(tmp_path)


@pytest.mark.parametrize("name", ["lista", "split_merge"])
def test_its_models_restore_as_they_did(old, name):
    (path,) = Path("results/by-name").glob(f"*/{name}.safetensors")
    (run,) = Path("mlflow-artifacts").iterdir()
    for model in (path, sparseloom.load(path), f"runs:/{run.name}/models/{name}.safetensors"):
        restored = sparseloom.denoise(np.load("noisy.npy"), 25, model=model)
        then = np.load(f"denoised-{name}.npy")
        # Scaling and integer arithmetic differ from that release's, by a small share of what is removed.
        assert np.linalg.norm(restored - then) < 0.02 * np.linalg.norm(np.load("noisy.npy") - then)


def test_its_store_is_repaired_and_keeps_all_that_it_held(old):
    with closing(sqlite3.connect("mlflow.db")) as database:
        (run_id,) = database.execute("SELECT run_uuid FROM runs").fetchone()
        points = database.execute("SELECT key, step, timestamp, value FROM metrics").fetchall()
        params = dict(database.execute("SELECT key, value FROM params"))
    (run,), client = publish(old), old.client()
    assert run.info.run_id == run_id and run.info.status == "FINISHED" and run.data.params == params
    histories = (client.get_metric_history(run_id, name) for name in {point[0] for point in points})
    assert sorted((p.key, p.step, p.timestamp, p.value) for each in histories for p in each) == sorted(points)
    assert run.info.artifact_uri.startswith((old.folder / "mlflow-artifacts").as_uri())
    assert {"atoms.png", "models", "scores.csv"} <= {file.path for file in client.list_artifacts(run_id)}
    assert run.info.run_name.startswith(run.data.tags["sparseloom.key"][:6])
    assert len(run.outputs.model_outputs) == len(run.inputs.dataset_inputs) == 2
    view = client.get_experiment(run.info.experiment_id).tags["mlflow.sharedViewState.sparseloom"]
    assert "metrics.`psnr/lista/tiny/sigma25`" in json.loads(json.loads(view)["state"])["selectedColumns"]


def test_what_it_wrote_to_the_former_place_after_a_move_is_fetched(old, tmp_path_factory):
    former = tmp_path_factory.mktemp("former") / "mlflow-artifacts"
    with closing(sqlite3.connect("mlflow.db")) as database, database:
        database.execute("UPDATE experiments SET artifact_location = ? WHERE name = 'sparseloom'", [former.as_uri()])
    later = old.client().create_run("1").info.run_id
    old.client().log_text(later, "kept", "note.txt")
    assert (former / later).exists()
    publish(old)
    assert Path("mlflow-artifacts", later, "artifacts/note.txt").read_text() == "kept"
    assert old.client().get_run(later).info.artifact_uri.startswith(old.folder.as_uri())


def test_its_results_publish_to_a_new_store(old):
    Path("mlflow.db").unlink()
    (run,) = publish(old)
    records = [json.loads(path.read_text()) for path in Path("results").glob("*/*/record.json")]
    scores = {each["rows"][0]["scores"]["psnr"] for each in records if "rows" in each}
    assert {run.data.metrics[f"psnr/{method}/tiny/sigma25"] for method in ("lista", "split_merge")} == scores
    assert run.info.start_time == int(1000 * min(each["finished"] - each["job_seconds"] for each in records))
    assert run.data.params["dictionary.local_sparsity"] == "2" and run.info.status == "FINISHED"


def test_its_python_snippets_run():
    names = {}
    exec("\n".join(snippets("python")), names)
    assert np.std(names["denoised"] - names["clean"]) < 12 and Path("bricks.safetensors").exists()


@pytest.mark.parametrize("text", snippets("yaml"))
def test_its_configurations_are_valid(text):
    Path("config.yaml").write_text(text)
    assert expand(load_settings())


@pytest.mark.parametrize("words", COMMANDS, ids=" ".join)
def test_its_commands_run(words, old, capsys):
    """In its own project. Workflows are planned, not run; `ui` and conda are only parsed."""
    program, command, *flags = words
    Path("images").mkdir()
    tifffile.imwrite("images/cells.tif", noisy(camera(48)))
    Image.fromarray(cat(48)[..., 0] > 60).save("mask.png")
    if command in ("init", "run"):
        Path("config.yaml").unlink()
    if program == "make":
        assert re.search(rf"^{command}:", (REPOSITORY / "Makefile").read_text(), re.MULTILINE)
    elif command == "ui":
        assert cli._parser().parse_args([command, *flags]).command == command
    elif "conda" in flags:
        from snakemake.cli import get_argument_parser

        assert get_argument_parser().parse_args(flags).software_deployment_method
    elif command == "run":
        assert "train_lista" in old.pending(*flags)
    elif command == "publish":
        assert publish(old) and "1 run(s) are up to date" in capsys.readouterr().out
    else:
        assert cli.main([command, *flags]) == 0
    assert len([link for link in Path("results/by-name").glob("*/*.safetensors") if link.exists()]) == 2
