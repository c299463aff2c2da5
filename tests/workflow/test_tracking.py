import csv
import html
import json
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from urllib.request import urlopen

import psutil
import pytest
from support.project import FASTEST, Project, wait_for

import sparseloom


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def answers(port):
    try:
        return urlopen(f"http://127.0.0.1:{port}/health", timeout=5).status == 200
    except OSError:
        return False


@contextmanager
def serving(process, port):
    try:
        wait_for(lambda: answers(port) or process.poll() is not None)
        yield
    finally:
        for each in [*psutil.Process(process.pid).children(recursive=True), process]:
            each.kill()


def check_whole(client, run):
    assert run.info.status == "FINISHED" and run.data.params["lista.steps"] == "2"
    assert all(run.data.tags[name] for name in ("hardware", "code_version", "device/lista"))
    for name, steps in {"lista/loss": [10, 20], "split_merge/error_db": [1, 2], "psnr/lista/tiny/sigma25": [0]}.items():
        assert [point.step for point in client.get_metric_history(run.info.run_id, name)] == steps
    stored = {file.path for folder in (None, "models") for file in client.list_artifacts(run.info.run_id, folder)}
    assert {"atoms.png", "models/lista.safetensors", "models/split_merge.safetensors"} <= stored


def test_a_run_is_tracked_whole(reference):
    (run,) = reference.runs()
    check_whole(reference.client(), run)
    with (reference.folder / "results/scores.csv").open(encoding="utf-8-sig") as file:
        rows = {row["method"]: row for row in csv.DictReader(file)}
    assert run.data.metrics["psnr/lista/tiny/sigma25"] == float(rows["lista"]["psnr"])
    # Compare charts the first metric. This run was published live, so its patches were counted long before.
    assert next(iter(run.data.metrics.items())) == ("mean_psnr/lista", float(rows["lista"]["psnr"]))
    assert rows["lista"]["input_psnr"] == rows["split_merge"]["input_psnr"]


def test_a_sweep_gives_one_whole_run_a_variant(finished):
    finished.configure(
        sweep={"seed": [0, 1], "dictionary.refine_passes": [2, 0]}, evaluate={"methods": ["split_merge"]}
    )
    finished.run()
    runs = {run.data.tags["variant"]: run.data for run in finished.runs()}
    assert len({run.info.run_name[:25] for run in finished.runs()}) == 5
    own = (finished.folder / "mlflow-artifacts").as_uri()  # and not that of the project which this is a copy of
    assert all(run.info.artifact_uri.startswith(own) for run in finished.runs())
    view = finished.client().get_experiment_by_name("sparseloom").tags["mlflow.sharedViewState.sparseloom"]
    columns = json.loads(json.loads(view)["state"])["selectedColumns"]
    assert columns[:3] == ["metrics.`psnr/lista/tiny/sigma25`", "params.`dictionary.refine_passes`", "params.`seed`"]
    assert "metrics.`psnr/split_merge/tiny/sigma25`" in columns and "params.`lista.steps`" not in columns
    cached, other = (runs[f"dictionary.refine_passes=2, seed={seed}"].metrics for seed in (0, 1))
    assert len(runs) == 5 and cached["split_merge/total_seconds"] > 0
    scores = [metrics["psnr/split_merge/tiny/sigma25"] for metrics in (cached, other)]
    page = (finished.folder / "results/report.html").read_text()
    assert f"{sum(scores) / 2:.2f} <small>± {abs(scores[0] - scores[1]) / 2**0.5:.2f}" in page
    assert 'src="http' not in page and "data:image/png" in page


def test_a_forced_training_reaches_the_same_run(finished):
    (before,) = finished.runs()
    assert "Warning" not in finished.run("--forcerun", "train_lista")
    (after,), seconds = finished.runs(), finished.record("train_lista")["metrics"]["total_seconds"]
    assert (after.info.run_id, after.info.status) == (before.info.run_id, "FINISHED")
    assert after.data.metrics["lista/total_seconds"] == seconds != before.data.metrics["lista/total_seconds"]
    stored = finished.folder / "mlflow-artifacts" / after.info.run_id / "artifacts/records.json"
    assert json.loads(stored.read_text())["model/lista"]["metrics"]["total_seconds"] == seconds


def test_a_deleted_store_is_rebuilt_by_four_publishers_at_once(finished):
    (finished.folder / "mlflow.db").unlink()
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(finished.call, ["publish"] * 4))
    (run,) = finished.runs()
    check_whole(finished.client(), run)
    assert [each.name for each in finished.client().search_experiments()].count("sparseloom") == 1


def test_a_deleted_run_stays_deleted_until_it_is_run_again(finished):
    (run,) = finished.runs()
    finished.client().create_run(run.info.experiment_id, run_name="another")
    finished.client().delete_run(run.info.run_id)
    assert "0 run(s) are up to date in sqlite:///mlflow.db; 1 that you deleted" in finished.call("publish")
    assert [each.info.run_name for each in finished.runs()] == ["another"]
    finished.client().delete_experiment(run.info.experiment_id)
    assert "was deleted" in finished.call("publish", succeeds=False) and not finished.runs()
    assert "Nothing to be done" in finished.run()
    assert [each.info.run_id for each in finished.runs()] == [run.info.run_id]


def test_a_server_that_is_down_or_hung_costs_one_warning_and_publish_catches_up(finished, tmp_path, monkeypatch):
    port = free_port()
    finished.environment["MLFLOW_TRACKING_URI"] = f"http://me:s3cret@127.0.0.1:{port}"
    outputs = [finished.run()]
    with socket.create_server(("127.0.0.1", port)):  # accepts, and never answers
        outputs.append(finished.run())
    assert [output.count("Warning") for output in outputs] == [1, 1] and "no answer" in outputs[1]
    outputs.append(finished.call("publish", succeeds=False))
    command = [sys.executable, "-m", "mlflow", "server", "--host", "127.0.0.1", "--port", str(port), "--workers", "1"]
    environment = finished.environment | {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false", "MLFLOW_TRACKING_URI": ""}
    with serving(subprocess.Popen(command, cwd=tmp_path, env=environment, stderr=subprocess.DEVNULL), port):
        outputs += [finished.call("publish"), finished.run()]
        (run,) = finished.runs(uri := f"http://127.0.0.1:{port}")
        check_whole(finished.client(uri), run)
        finished.client(uri).delete_run(run.info.run_id)
        outputs.append(finished.run())
        assert [each.info.run_id for each in finished.runs(uri)] == [run.info.run_id]
        monkeypatch.setenv("MLFLOW_TRACKING_URI", uri)
        assert sparseloom.load(f"runs:/{run.info.run_id}/models/split_merge.safetensors").atoms.shape == (36, 64)
    assert "Warning" not in outputs[-1] and f"{uri}/#/experiments/" in outputs[-1]
    assert not any("s3cret" in text for text in (*outputs, str(run)))
    assert not any(b"s3cret" in path.read_bytes() for path in finished.folder.rglob("*") if path.is_file())


def test_the_ui_serves_the_runs(finished):
    port = free_port()
    with serving(process := finished.start("ui", "--no-browser", "--port", str(port)), port):
        assert "/runs?workflowType=machine_learning&viewStateShareKey=sparseloom" in wait_for(
            lambda: "MLflow is at" in (line := process.stdout.readline()) and line
        )
        listed = urlopen(f"http://127.0.0.1:{port}/api/2.0/mlflow/experiments/get-by-name?experiment_name=sparseloom")
        assert listed.status == 200


def test_curves_appear_while_training_runs(finished):
    process = finished.configure(lista={"train_steps": 10**7, "validate_every": 100}).start("run")
    try:
        (live,) = wait_for(
            lambda: [r for r in finished.runs() if r.info.status == "RUNNING" and "lista/loss" in r.data.metrics]
        )
    finally:
        for child in psutil.Process(process.pid).children(recursive=True):
            if any(word.endswith("launch.py") for word in child.cmdline()):
                child.kill()
        process.communicate(timeout=100)
    assert finished.client().get_run(live.info.run_id).info.status == "FAILED"


@pytest.mark.parametrize("name", ["=1+1 <b>'x' \"$(touch pwned)\" {y}/../$a_b^$"])
def test_odd_names_stay_text(tmp_path, name):
    folder = name.replace("/", "")
    project = Project.create(
        tmp_path / "it's $HOME #1 %41 é", **FASTEST, sweep={"data.test": [{name: folder}, {"b": folder}]}
    )
    (project.folder / "test").rename(project.folder / folder)
    (project.folder / folder / "d.png").rename(project.folder / folder / f"{folder}.png")
    assert "Warning" not in project.run()
    page = (project.folder / "results/report.html").read_text()
    assert "<b>" not in page and name in html.unescape(page) and not list(tmp_path.rglob("pwned"))
    with (project.folder / "results/scores.csv").open(encoding="utf-8-sig") as file:
        row = next(csv.DictReader(file))
    assert (row["test"], row["image"]) == (f"'{name}", f"'{folder}.png")
    store = (project.folder / "mlflow.db").rename(tmp_path / "plain.db")
    assert any(
        key.startswith("psnr/dct/_3d_1_2b_1 _3c_b")
        for run in project.runs(f"sqlite:///{store}")
        for key in run.data.metrics
    )
