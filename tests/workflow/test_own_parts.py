"""Baselines, metrics, losses, modules and pairs. The manual's examples of them are run here too."""

import re
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
import tifffile
import yaml
from PIL import Image
from support.samples import REPOSITORY, camera, cat, noisy

from sparseloom import denoise, load
from sparseloom.arrays.metrics import psnr
from sparseloom.core.errors import InputError, ModelError
from sparseloom.pipeline.config.loading import load_settings
from sparseloom.pipeline.jobs.execute import execute
from sparseloom.pipeline.jobs.plan import Plan
from sparseloom.pipeline.jobs.records import read_curve, read_record
from sparseloom.training.batches import Batches, Degradation
from sparseloom.training.store import Store

MANUAL = (REPOSITORY / "docs/extending.md").read_text()
BASELINES, METRICS, NETWORK, PAIRS = map(yaml.safe_load, re.findall(r"```yaml\n(.*?)```", MANUAL, re.DOTALL))


@pytest.fixture(autouse=True)
def here(fresh, monkeypatch):
    monkeypatch.chdir(fresh.folder)
    for name, text in re.findall(r"```python\n# (\S+)\n(.*?)```", MANUAL, re.DOTALL):
        Path(name).write_text(text)
    return fresh


@pytest.fixture(autouse=True)
def own_imports(tmp_path, monkeypatch):
    """Jobs import the user's files into this process, so those are forgotten after the test."""
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setattr(sys, "dont_write_bytecode", sys.dont_write_bytecode)
    yield
    for name, module in list(sys.modules.items()):
        attributes = getattr(module, "__dict__", {})
        if str(tmp_path) in f"{attributes.get('__file__')} {attributes.get('__spec__')}":
            del sys.modules[name]


def planned(here, **sections):
    here.configure(**sections)
    return Plan(load_settings())


def run(here, **sections):
    """All but the figures and the report. Returns each role's folder."""
    (plan := planned(here, **sections)).freeze()
    for job in plan.jobs.values():
        if job.rule not in ("draw_figures", "report"):
            execute(job.folder / "record.json")
    return {role: Path(folder) for role, folder in plan.variants[0].stages.items()}


def scores(stages, method, task="denoise", test="tiny"):
    (row,) = read_record(stages[f"scores/{task}/{method}/{test}"])["rows"]
    return row["scores"] | {"condition": row["condition"]}


def baseline(source, **more):
    return {"evaluate": {"methods": [], "baselines": {"mine": source}, **more}}


def write_pairs(low, high, pictures, degrade):
    for folder in (low, high):
        Path(folder).mkdir()
    for number, picture in enumerate(pictures):
        tifffile.imwrite(f"{high}/{number}.tif", picture)
        tifffile.imwrite(f"{low}/{number}.tif", degrade(picture, number))


def test_the_manuals_baselines_are_scored_without_training_data(here):
    shutil.rmtree("train")
    stages = run(here, **BASELINES)
    assert all(role.startswith(("scores/", "figures")) for role in stages)
    shipped, bm3d = scores(stages, "shipped"), scores(stages, "bm3d")
    assert shipped["input_psnr"] == bm3d["input_psnr"] and min(shipped["psnr"], bm3d["psnr"]) > bm3d["input_psnr"] + 7
    assert min(scores(stages, name, "inpaint")["psnr"] for name in ("shipped", "biharmonic")) > 29


def test_a_model_file_scores_as_it_did_in_its_own_run(here):
    first = run(here, evaluate={"methods": ["dct"]})
    shutil.copy(first["model/dct"] / "model.safetensors", "old.safetensors")
    assert scores(run(here, **baseline("old.safetensors")), "mine")["psnr"] == scores(first, "dct")["psnr"]


def test_a_function_gets_our_noise_and_cannot_spoil_it(here):
    Path("mine.py").write_text(
        "import numpy\ndef f(x, sigma):\n    numpy.save(f'{sigma}.npy', x)\n    x[:] = 100\n    return x"
    )
    stages = run(here, **baseline("mine.py:f", methods=["dct"]))
    with np.load(stages["scores/denoise/dct/tiny"] / "examples.npz") as ours:
        np.testing.assert_array_equal(np.load("25.0.npy"), ours["sigma25/degraded"][..., 0], strict=True)
    assert scores(stages, "mine")["psnr"] == pytest.approx(psnr(camera(48), np.full((48, 48), 100)))
    assert scores(stages, "mine")["input_psnr"] == scores(stages, "dct")["input_psnr"]


def test_the_manuals_metric_agrees_with_the_saved_images(here):
    stages = run(here, **METRICS)
    saved = np.array(Image.open(stages["scores/denoise/dct/tiny"] / "images/sigma25/restored/d.png"), float)
    assert scores(stages, "dct")["mae"] == pytest.approx(np.abs(saved - camera(48)).mean(), abs=0.05)


def test_the_manuals_network_learns_with_its_loss_and_restores_files(here):
    sections = NETWORK | {"lista": NETWORK["lista"] | {"train_steps": 100, "validate_every": 50}}
    sections |= {"inpaint": {"methods": ["lista"], "train_steps": 100}, "restore": {"input": "test", "sigma": 20}}
    stages = run(here, **sections)
    assert "patches" not in stages and scores(stages, "lista")["psnr"] > 24
    assert scores(stages, "lista", "inpaint")["psnr"] > 22
    last = read_curve(stages["model/lista"])[-1]  # a mean absolute error is near the root mean square, not its square
    assert last["loss"] == pytest.approx(10 ** (-last["validation_psnr"] / 20), rel=0.5)
    trained = load(path := stages["model/lista"] / "model.safetensors").into(sys.modules["network"].Net())
    assert (np.array(Image.open(stages["restored"] / "images/d.png")) == denoise(camera(48), 20, model=trained)).all()
    again = {"pretrained": str(path), "train_steps": 1, "learning_rate": 1e-9}
    resumed = run(here, lista=again, inpaint={"methods": []})
    assert scores(resumed, "lista")["psnr"] == pytest.approx(scores(stages, "lista")["psnr"], abs=0.01)


def test_our_network_takes_a_librarys_loss(here):
    lista = {"init": "dct", "loss": "torch.nn.functional:l1_loss"}
    last = read_curve(run(here, lista=lista, evaluate={"methods": ["lista"]})["model/lista"])[-1]
    assert last["loss"] == pytest.approx(10 ** (-last["validation_psnr"] / 20), rel=0.5)


@pytest.mark.parametrize("reference", ["lab/mine.py:f", "lab.mine:f"])
def test_code_and_its_imports_are_in_the_key_but_comments_are_not(here, reference):
    Path("lab").mkdir()
    imported = "from helper import K" if ".py" in reference else "from .helper import K"
    Path("lab/mine.py").write_text(f"def f(x, sigma):\n    {imported}\n    return x * 0 + K")
    keys = []
    for text in ("K = 1", "K = 1  # one", "K = 2"):
        Path("lab/helper.py").write_text(text)
        Path("lab/unused.py").write_text(f"n = {len(keys)}")
        keys.append(planned(here, **baseline(reference)).variants[0].key)
    assert keys[0] == keys[1] != keys[2]
    assert scores(run(here), "mine")["psnr"] == pytest.approx(psnr(camera(48), np.full((48, 48), 2)))


def test_an_edited_metric_trains_nothing_and_an_edited_module_does(here):
    def stages_after(edited):
        Path(edited).write_text(Path(edited).read_text() + "\nedited = 1")
        return planned(here).variants[0].stages

    before = planned(here, lista=NETWORK["lista"], evaluate=METRICS["evaluate"] | {"methods": ["lista"]})
    before, metric, module = before.variants[0].stages, stages_after("errors.py"), stages_after("network.py")
    assert before["model/lista"] == metric["model/lista"] != module["model/lista"]
    assert before["scores/denoise/lista/tiny"] != metric["scores/denoise/lista/tiny"]


def test_code_that_changes_during_a_run_leaves_no_result(here):
    Path("mine.py").write_text(
        "import pathlib\ndef f(x, s):\n    pathlib.Path(__file__).write_text('f = 1')\n    return x"
    )
    with pytest.raises(InputError, match=r"mine\.py:f changed after this run started"):
        run(here, **baseline("mine.py:f"))
    assert not list(Path("results").glob("evaluate/*/record.json"))


LISTA = {"evaluate": {"methods": ["lista"]}}
MODULE = (
    "import torch\nclass f(torch.nn.Linear):\n  def __init__(self): super().__init__(1, 1)\n  def forward(self, x, s): "
)


@pytest.mark.parametrize(
    ("text", "sections", "message"),
    [
        ("\ndef f(:", baseline("mine.py:f"), "evaluate.baselines.mine: mine.py, line 2: invalid syntax"),
        ("f = 1\nimport absent", baseline("mine.py:f"), "mine.py, line 2: ModuleNotFoundError"),
        ("import errors\ndef f(x, s): errors.mae(x, None)", baseline("mine.py:f"), "errors.py, line 2: TypeError"),
        ("import sys\ndef f(x, s): sys.exit(0)", baseline("mine.py:f"), "mine.py, line 2: SystemExit"),
        ("def g(): pass", baseline("mine.py:f"), "mine.py does not define f"),
        ("def f(a, b): return a - b", baseline("grey", metrics={"m": "mine.py:f"}), "mine.py, line 1: TypeError"),
        ("def f(a, b): return 1e999", baseline("grey", metrics={"m": "mine.py:f"}), "line 1: .*finite number"),
        ("def f(a, b): return a", LISTA | {"lista": {"loss": "mine.py:f", "init": "dct"}}, "line 1: .*one number"),
        (MODULE + "return x[0]", LISTA | {"lista": {"module": "mine.py:f"}}, "mine.py, line 4: .*tensor of shape"),
        (MODULE + "return super().forward(x)", LISTA | {"lista": {"module": "mine.py:f"}}, "line 4: RuntimeError"),
        ("def f(): return 3", LISTA | {"lista": {"module": "mine.py:f"}}, "must make a torch module"),
        ("", baseline("other.py:f"), "other.py: no such file"),
        ("", baseline("absent.module:f"), "no module absent.module"),
        ("", baseline("mine.py"), "name the function too"),
        ("", baseline("gray"), "evaluate.baselines.mine: gray: no such model file"),
        ("", baseline("inpaint"), "not a model that was trained to denoise"),
        ("", baseline("colour"), "data.colour is not set"),
        ("", {"evaluate": {"baselines": {"lista": "grey"}}}, "name lista is taken"),
        ("", {"evaluate": {"baselines": {"a/b": "grey"}}}, "must be a letter"),
        ("", {"evaluate": {"metrics": {"psnr": "errors.py:mae"}}}, "name psnr is taken"),
        ("", METRICS | {"data": {"noisy": True}}, "evaluate.metrics needs clean images"),
        ("", {"lista": {"loss": "l1"}}, "lista.loss: must be mse, ms_ssim_l1, file.py:name or"),
        ("", {"lista": NETWORK["lista"] | {"pretrained": "grey"}}, "leave lista.module out"),
        ("", {"data": {"train": {"noisy": "train"}}}, "data.train: must be a folder"),
        ("", {"data": {"train": {"noisy": "train", "clean": "test"}}}, "a.png has no clean image"),
        ("", {"data": {"train": {"noisy": "train", "clean": "train"}}}, "same picture as its clean image"),
        ("", {"data": {"train": {"noisy": "train/a.png", "clean": "test/d.png"}}}, "differ in size"),
    ],
)
def test_a_mistake_is_named(here, text, sections, message):
    Path("mine.py").write_text(text)
    with pytest.raises((InputError, ModelError), match=message):
        run(here, **sections)


def test_the_manuals_pairs_are_learned_from_and_scored(here):
    def degrade(picture, seed):
        return noisy(picture, 20, seed)

    write_pairs("low", "high", [cat(64)[..., 0], cat(128)[64:, :, 0], cat(128)[:64, 64:, 0]], degrade)
    write_pairs("test-low", "test-high", [camera(64)], degrade)
    stages = run(here, **PAIRS, lista={"init": "dct", "train_steps": 100, "validate_every": 50})
    ours, shipped = (scores(stages, method, test="mine") for method in ("lista", "shipped"))
    given = degrade(camera(64), 0)
    assert ours["condition"] == "real" and ours["input_psnr"] == pytest.approx(psnr(camera(64), given))
    assert shipped["psnr"] == pytest.approx(psnr(camera(64), denoise(given).clip(0, 255)))
    assert ours["psnr"] > ours["input_psnr"] + 3
    batch = Batches(Store(stages["images"]), Degradation((1, 1)), 8, 48, 0, "cpu").draw(0)
    np.testing.assert_allclose((batch.degraded - batch.target).std((1, 2, 3)), batch.sigma, rtol=0.15)
    with pytest.raises(InputError, match="same picture as"):
        planned(here, data={"test": {"seen": "high"}})


def test_photon_noise_leaves_no_bias_in_the_targets(here, random):
    write_pairs("low", "high", [camera(256)], lambda picture, _: 20.0 * random.poisson(picture / 20))
    plan = planned(here, data={"train": PAIRS["data"]["train"]}, evaluate={"methods": ["standard"]})
    plan.freeze()
    execute((folder := Path(plan.variants[0].stages["images"])) / "record.json")
    store = Store(folder)
    clean, error = store.pixels(0), (store.pixels(0, twin=True) - store.pixels(0)) / store.entries[0].twin_sigma
    assert max(abs(error[part].mean()) for part in (clean < np.median(clean), clean > np.median(clean))) < 0.03


def test_a_short_exposure_is_scored_at_the_long_ones_brightness(here):
    Path("mine.py").write_text("def f(x, sigma):\n    assert sigma is None\n    return x")
    write_pairs("low", "high", [camera(128)], lambda picture, _: noisy(picture, 10) / 30 + 100)
    stages = run(here, **baseline("mine.py:f"), data={"test": {"tiny": PAIRS["data"]["train"]}})
    assert scores(stages, "mine")["input_psnr"] == pytest.approx(20 * np.log10(255 / 10), abs=0.1)


def test_own_parts_reach_the_report_and_mlflow_through_snakemake(here):
    write_pairs("low", "high", [camera(64)], lambda picture, _: noisy(picture))
    Path("mine.py").write_text("def f(x, sigma): return x")
    evaluate = METRICS["evaluate"] | {"methods": ["lista"], "baselines": {"mine": "mine.py:f"}}
    here.configure(lista=NETWORK["lista"], evaluate=evaluate, data={"test": {"pairs": PAIRS["data"]["train"]}}).run()
    (tracked,) = here.runs()
    expected = np.abs(noisy(camera(64)).clip(0, 255) - camera(64)).mean()
    assert tracked.data.metrics["mae/mine/pairs/real"] == pytest.approx(expected)
    assert "psnr/lista/pairs/real" in tracked.data.metrics and "mine" in Path("results/report.html").read_text()
