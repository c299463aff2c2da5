import csv

import numpy as np
import pytest
import tifffile
from PIL import Image
from support.project import Project
from support.samples import camera, cat, noisy

from sparseloom import denoise, load
from sparseloom.arrays.metrics import psnr
from sparseloom.arrays.patches import all_patches
from sparseloom.pipeline.reporting.scores import mean_scores
from sparseloom.training.store import Store


def test_shards_are_disjoint_patches_of_the_training_images_only(run_stages, fresh, random):
    for name in "abc":
        np.save(f"train/{name}.npy", random.random((30, 40)))
        (fresh.folder / f"train/{name}.png").unlink()
    stages = run_stages(evaluate={"methods": ["standard"]}, dictionary={"n_patches": 10**6})
    shards = np.concatenate([np.load(path) for path in fresh.folder.glob(f"{stages['patches']}/shard-*.npy")])
    store = Store(fresh.folder / stages["images"])
    every = np.concatenate([all_patches(store.pixels(index), 8) for index in range(2)])
    every -= every.mean(axis=1, keepdims=True)
    likeness = shards @ every.T - (every**2).sum(axis=1) / 2
    assert len(store.entries) == 2 and len(set(likeness.argmax(axis=1))) == len(shards) == 2 * 23 * 33 // 4 * 4
    np.testing.assert_allclose(shards, every[likeness.argmax(axis=1)], atol=1e-5)


def test_synthetic_noise_is_not_clipped(run_stages, fresh):
    Image.new("L", (512, 512)).save("test/black.png")
    run_stages(evaluate={"methods": ["dct"]})
    record = fresh.record("evaluate")
    assert (
        record["rows"][0]["scores"]["input_psnr"] == pytest.approx(20.17, abs=0.03)
        and "not clipped" in record["protocol"]
    )


@pytest.mark.parametrize("init", ["dictionary", "dct", "random"])
@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_colour_denoising_and_inpainting_with_own_masks(run_stages, fresh, random, init, device):
    Image.fromarray(random.random((20, 20)) < 0.7).save("mask.png")
    inpaint = {"methods": ["split_merge", "lista"], "masks": "mask.png", "train_steps": 20}
    stages = run_stages(device=device, data={"colour": True}, lista={"init": init, "filters": 64}, inpaint=inpaint)
    scores = {test.condition: methods for test, methods in mean_scores(stages).items()}
    assert (
        set(scores) == {"sigma25", "own_masks"} and load(f"{stages['model/inpaint']}/model.safetensors").channels == 3
    )
    with np.load(f"{stages['scores/inpaint/lista/tiny']}/examples.npz") as example:
        clean, degraded = example["own_masks/clean"], example["own_masks/degraded"]
    flat = psnr(clean, np.where(degraded == clean, clean, clean.mean()))  # anything would beat black holes
    for method in ("split_merge", "lista"):
        assert scores["sigma25"][method]["psnr"] > scores["sigma25"][method]["input_psnr"] + 3
        assert scores["own_masks"][method]["psnr"] > flat + 3
    assert fresh.record("merge")["device"] == fresh.record("train_lista")["device"] == device


def test_the_first_filters_are_the_merged_atoms(run_stages):
    stages = run_stages(lista={"learning_rate": 1e-12})
    network, dictionary = (load(f"{stages[f'model/{name}']}/model.safetensors") for name in ("lista", "split_merge"))
    filters = network.analysis[0].flatten(1).numpy()
    np.testing.assert_allclose(filters[1:] / np.linalg.norm(filters[0]), dictionary.atoms[:15], atol=1e-5)
    assert np.ptp(filters[0]) < 1e-6


def test_the_microscopy_preset_learns_from_one_noisy_stack_and_restores_it(tmp_path):
    clean = np.stack([camera(64), cat(64)[..., 0]]) * 4.0 + 30000
    (tmp_path / "images").mkdir()
    tifffile.imwrite(tmp_path / "images/a.tif", given := noisy(clean, 80).astype(np.uint16), imagej=True)
    (tmp_path / "config.yaml").write_text("lista: {train_steps: 4, batch_size: 1}\nevaluate: {methods: lista}")
    output = Project(tmp_path).run("--preset", "microscopy")
    (named,) = (tmp_path / "results/by-name").iterdir()
    restored = tifffile.imread(named / "restored/a.tif")
    assert (restored == denoise(given, axes="CYX", model=named / "lista.safetensors")).all()
    assert psnr(clean, restored) > psnr(clean, given) + 6
    with (tmp_path / "results/scores.csv").open(encoding="utf-8-sig") as file:
        row = next(csv.DictReader(file))
    assert "PSNR" not in output and float(row["residual_std"]) == pytest.approx(80, rel=0.2)
    assert list(named.glob("figures/*-residual.png"))
    record, (tracked,) = Project(tmp_path).record("train_lista"), Project(tmp_path).runs()
    page = (tmp_path / "results/report.html").read_text()
    assert output.count(record["reason"]) == 2 and record["reason"] in page and "a.tif#2</td>" in page
    assert tracked.data.tags["kept/lista"] == record["kept"] and "mean_hidden_psnr/untrained" in tracked.data.metrics


def test_restore_names_an_unreadable_file_and_does_the_rest(run_stages, fresh):
    (fresh.folder / "test/bad.tif").write_text("no")
    with pytest.raises(ValueError, match=r"(?s)bad\.tif.*other files are in"):
        run_stages(data={"test": {}}, evaluate={"methods": []}, restore={"input": "test", "method": "dct"})
    assert [path.name for path in fresh.folder.glob("results/restore/*/images/*")] == ["d.png"]


def test_normalised_copies_double_the_training_pictures(run_stages, fresh):
    stages = run_stages(data={"normalised_copies": True}, evaluate={"methods": ["standard"]})
    store = Store(fresh.folder / stages["images"])
    plain, evened = (store.pixels(index)[..., 0] for index in (0, 1))
    shading = [picture.reshape(4, 16, 4, 16).mean(axis=(1, 3)).std() / picture.std() for picture in (plain, evened)]
    assert len(store.entries) == 4 and shading[1] < shading[0] / 3
