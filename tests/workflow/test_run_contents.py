"""What an MLflow run says of its work, and that it follows reruns and moves."""

import json
import os
import pickle
import shutil
import time
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from support.project import FASTEST
from support.samples import camera, noisy
from support.tracking import publish

import sparseloom
from sparseloom import cli
from sparseloom.core.errors import InputError
from sparseloom.pipeline.jobs.execute import execute
from sparseloom.pipeline.jobs.variant import Variant
from sparseloom.pipeline.tracking.view import run_name

OWN_PARTS = """
import torch

def same(noisy, sigma):
    return noisy

class Net(torch.nn.Conv2d):
    def __init__(self):
        super().__init__(1, 1, 1)

    def forward(self, image, sigma):
        return super().forward(image)
"""


def artifact(project, run, name):
    return project.folder / "mlflow-artifacts" / run.info.run_id / "artifacts" / name


def test_names_differ_early_within_and_between_sweeps():
    variants = [
        Variant("", {"seed": "1", "dictionary.refine_passes": str(passes)}, {}, {"figures": f"{sweep}/{passes}"})
        for sweep in "ab"
        for passes in range(20)
    ]
    assert len({run_name(each)[:25] for each in variants}) == 40
    both = Variant("", {"lista.train_steps": "1", "inpaint.train_steps": "2", "lista.steps": "3"}, {}, {})
    assert run_name(both) == f"{both.key[:6]} steps=3 lista.train_steps=1 inpaint.train_steps=2"


def test_a_run_holds_the_settings_and_data_that_were_used(reference, fresh, run_stages):
    Path("start.safetensors").write_bytes(reference.model("train_lista"))
    run_stages(lista={"pretrained": "start.safetensors", "filters": 32, "steps": 7, "train_steps": 1})
    (run,) = publish(fresh)
    params = run.data.params
    assert (params["lista.filters"], params["lista.steps"]) == ("16", "2")
    assert params["lista.init"] == "pretrained" and params["evaluate.test"] == "[tiny]"
    assert (params["dictionary.local_sparsity"], params["dictionary.merge_sparsity"]) == ("2", "2")
    sets = {each.dataset.name: each.dataset for each in run.inputs.dataset_inputs}
    assert {name: json.loads(each.profile)["files"] for name, each in sets.items()} == {"train": 3, "tiny": 1}
    shutil.copy(fresh.folder / "test/d.png", fresh.folder / "test/e.png")
    run_stages(**FASTEST)
    (later,) = publish(fresh)[0].inputs.dataset_inputs
    assert later.dataset.digest != sets["tiny"].digest and json.loads(later.dataset.profile)["files"] == 2


def test_users_own_parts_are_published_without_settings_that_they_replace(fresh, run_stages):
    Path("mine.py").write_text(OWN_PARTS)
    Path("low").mkdir()
    for path in Path("train").iterdir():
        Image.fromarray(noisy(np.asarray(Image.open(path)), 8).clip(0, 255).astype(np.uint8)).save(f"low/{path.name}")
    run_stages(
        data={"train": {"noisy": "low", "clean": "train"}},
        lista={"module": "mine.py:Net", "train_steps": 1},
        evaluate={"methods": ["lista"], "baselines": {"same": "mine.py:same"}},
    )
    (run,) = publish(fresh)
    assert run.data.metrics["mean_psnr/same"] == run.data.metrics["psnr/same/tiny/sigma25"]
    assert "lista.filters" not in run.data.params and max(json.loads(run.data.params["lista.sigma_range"])) < 10
    assert sorted(json.loads(each.dataset.profile)["files"] for each in run.inputs.dataset_inputs) == [1, 6]
    assert artifact(fresh, run, "models/lista.safetensors").exists() and not run.outputs.model_outputs


def test_a_run_has_the_works_own_times_whenever_it_is_published(fresh, run_stages):
    began = time.time()
    run_stages(**FASTEST)
    between = time.time()
    run_stages(evaluate={"sigmas": [15]})  # with the first run's dictionary
    records = [json.loads(path.read_text()) for path in fresh.folder.glob("results/*/*/record.json")]
    second, first = publish(fresh)
    assert began - 0.001 < first.info.start_time / 1000 < between < second.info.start_time / 1000
    assert second.info.start_time / 1000 < max(each["finished"] for each in records)
    jobs = json.loads(artifact(fresh, first, "records.json").read_text()).values()  # which ran one after another
    seconds = sum(each["job_seconds"] for each in jobs)
    assert (first.info.end_time - first.info.start_time) / 1000 == pytest.approx(seconds, abs=0.01)


def test_models_are_mlflow_models_and_have_addresses(finished, monkeypatch):
    import mlflow

    (run,) = publish(finished)
    monkeypatch.chdir(finished.folder)
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{finished.folder / 'mlflow.db'}")
    image, models = noisy(camera(32)), finished.client().search_logged_models([run.info.experiment_id])
    assert {model.model_id for model in models} == {each.model_id for each in run.outputs.model_outputs}
    for name, rule in {"lista": "train_lista", "split_merge": "merge"}.items():
        expected = sparseloom.denoise(image, 25, model=next(Path().glob(f"results/{rule}/*/model.safetensors")))
        address = f"runs:/{run.info.run_id}/models/{name}.safetensors"
        (model,) = (each for each in models if each.name == name)
        assert all(address in tags["mlflow.note.content"] for tags in (model.tags, run.data.tags))
        served = mlflow.pyfunc.load_model(f"runs:/{run.info.run_id}/{name}")
        assert served.metadata.signature.inputs.inputs[0].shape == (-1, -1, -1)
        np.testing.assert_array_equal(served.predict(image[None], {"sigma": 25.0})[0], expected)
        np.testing.assert_array_equal(served.predict(image[None])[0], sparseloom.denoise(image, model=address))
        np.testing.assert_array_equal(sparseloom.denoise(image, 25, model=sparseloom.load(address)), expected)
    monkeypatch.chdir("test")  # from where only MLflow knows the way
    np.save("in.npy", image)
    before = dict(os.environ)
    assert cli.main(["denoise", "in.npy", "-o", "out.npy", "--sigma", "25", "--model", address]) == 0
    np.testing.assert_array_equal(np.load("out.npy"), expected)
    with pytest.raises(InputError, match=r"models/absent\.safetensors of run .* could not be fetched"):
        sparseloom.load(address.replace("split_merge", "absent"))
    assert {name for name in os.environ if "MLFLOW" in name} == {name for name in before if "MLFLOW" in name}


def test_an_inpainting_model_takes_images_and_masks(fresh, run_stages, random):
    import mlflow

    stages = run_stages(
        evaluate={"methods": []}, lista={"init": "dct"}, inpaint={"methods": ["lista"], "train_steps": 2}
    )
    (run,) = publish(fresh)
    (model,) = fresh.client().search_logged_models([run.info.experiment_id], "name = 'inpaint'")
    images, known = np.stack([noisy(camera(32)), noisy(camera(32)).T]), random.random((2, 32, 32)) < 0.5
    filled = mlflow.pyfunc.load_model(model.artifact_location).predict({"image": images, "known": known})
    file = Path(stages["model/inpaint"], "model.safetensors")
    np.testing.assert_array_equal(filled[1], sparseloom.inpaint(images[1], known[1], model=file))
    assert next(iter(run.data.metrics)) == "mean_inpaint_psnr/lista"


@pytest.mark.parametrize(
    ("address", "cause"),
    [
        ("runs:/abc", "not the address of a model file"),
        ("runs:/abc/../../x.safetensors", "not the address of a model file"),
        ("runs:/abc/models/lista.safetensors", "mlflow.db, which does not exist"),
    ],
)
def test_a_bad_address_is_named_and_leaves_nothing(address, cause, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(InputError, match=cause):
        sparseloom.load(address)
    assert not list(tmp_path.iterdir())


def test_the_public_functions_can_go_to_other_processes():
    for function in (sparseloom.denoise, sparseloom.inpaint, sparseloom.load):
        assert pickle.loads(pickle.dumps(function)) is function


def test_a_stage_that_is_run_again_reaches_its_run(fresh, run_stages, random):
    stages = run_stages(**FASTEST)
    (before,) = publish(fresh)
    model, scores = Path(stages["model/dct"], "model.safetensors"), Path(stages["scores/denoise/dct/tiny"])
    sparseloom.Dictionary(random.standard_normal((36, 64))).save(model)  # as a training on another device differs
    (scores / "record.json").unlink()
    assert publish(fresh)[0].info.status == "FINISHED"
    execute(scores / "record.json")
    publish(fresh)
    (after,), name = publish(fresh), "psnr/dct/tiny/sigma25"
    values = [before.data.metrics[name], fresh.record("evaluate")["rows"][0]["scores"]["psnr"]]
    assert after.info.run_id == before.info.run_id and after.data.metrics[name] == values[1] != values[0]
    assert [point.value for point in fresh.client().get_metric_history(after.info.run_id, name)] == values
    assert artifact(fresh, after, "models/dct.safetensors").read_bytes() == model.read_bytes()
    assert len(after.outputs.model_outputs) == 2


def test_publish_puts_back_lost_artifacts_or_names_what_it_lacks(finished, capsys):
    (run,) = publish(finished)
    artifact(finished, run, "models/lista.safetensors").unlink()
    publish(finished)
    assert artifact(finished, run, "models/lista.safetensors").read_bytes() == finished.model("train_lista")
    artifact(finished, run, "atoms.png").unlink()
    next(finished.folder.glob("results/draw_figures/*/atoms.png")).unlink()
    publish(finished, succeeds=False)
    assert "atoms.png" in capsys.readouterr().err


def test_a_moved_project_keeps_its_artifacts_and_leaves_the_old_place_alone(fresh, run_stages, tmp_path):
    run_stages(**FASTEST)
    (run,) = publish(fresh)
    (model,) = run.outputs.model_outputs
    fresh.client().create_registered_model("best")
    fresh.client().create_model_version("best", f"models:/{model.model_id}", run.info.run_id, model_id=model.model_id)
    former, fresh.folder = fresh.folder, fresh.folder.rename(tmp_path / "moved here")
    run_stages(evaluate={"sigmas": [15]})
    publish(fresh)
    client, here = fresh.client(), (fresh.folder / "mlflow-artifacts").as_uri()
    assert len(runs := fresh.runs()) == 2 and not former.exists()
    assert all(each.info.artifact_uri.startswith(here) and artifact(fresh, each, "atoms.png").exists() for each in runs)
    assert client.get_logged_model(model.model_id).artifact_location.startswith(here)
    assert client.get_model_version_download_uri("best", "1").startswith(here)


def test_another_projects_experiment_in_the_same_store_stays_where_it_is(finished, tmp_path):
    (other := tmp_path / "other/mlflow-artifacts").mkdir(parents=True)
    experiment = finished.client().create_experiment("other", other.as_uri())
    publish(finished)
    assert finished.client().get_experiment(experiment).artifact_location == other.as_uri()
