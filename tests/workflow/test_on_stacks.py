"""The workflow's tests on stacks, and its 3-D patches."""

from pathlib import Path

import numpy as np
import pytest
import tifffile
from numpy.lib.stride_tricks import sliding_window_view
from support.stacks import film, volume

from sparseloom import denoise, load
from sparseloom.arrays.metrics import psnr
from sparseloom.core.files import file_digest
from sparseloom.pipeline.jobs.records import read_record


def write(path, stack, axes="ZYX"):
    Path(path).parent.mkdir(exist_ok=True)
    tifffile.imwrite(path, stack, photometric="minisblack", metadata={"axes": axes})
    return stack


def scores(stages, method="dct", measure="psnr"):
    rows = read_record(Path(stages[f"scores/denoise/{method}/tiny"]))["rows"]
    return {(row["image"], row["condition"]): row["scores"][measure] for row in rows}


def seeded(path, clean, sigma, draw=0):
    seed, planes = int(file_digest(Path(path))[:15], 16), clean.reshape(-1, *clean.shape[-2:])
    noise = [np.random.default_rng([seed, n, draw]).standard_normal(p.shape, np.float32) for n, p in enumerate(planes)]
    return clean + np.float32(sigma) * np.reshape(noise, clean.shape)


def by_plane(clean, restored):
    return [
        psnr(*pair) for pair in zip(*(each.reshape(-1, *clean.shape[-2:]) for each in (clean, restored.clip(0, 255))))
    ]


@pytest.mark.parametrize("neighbours", [True, False])
def test_a_stack_is_scored_as_a_user_would_denoise_it(run_stages, neighbours):
    clean = write("s/a.tif", np.stack([film(4, 32), volume(4, 32)], axis=1).astype(np.uint8), "ZCYX")
    evaluate = {"methods": ["dct"], "sigmas": [15, 25], "draws": 2, "neighbours": neighbours}
    stages = run_stages(data={"test": {"tiny": "s"}}, evaluate=evaluate)
    found, names = scores(stages), ["a.tif", *(f"a.tif#{n}" for n in range(2, 9))]
    assert list(found) == [(name, f"sigma{sigma}") for name in names for sigma in (15, 25)]
    options = {"model": f"{stages['model/dct']}/model.safetensors", "axes": "ZCYX", "neighbours": neighbours}
    draws = [by_plane(clean, denoise(seeded("s/a.tif", clean, 25, draw), 25, **options)) for draw in range(2)]
    assert [found[name, "sigma25"] for name in names] == pytest.approx(np.mean(draws, axis=0), abs=1e-3)
    assert min(scores(stages, measure="seconds").values()) > 0


def test_pairs_of_stacks_gain_from_neighbours_and_a_function_gets_planes(run_stages, random):
    clean = write("clean/a.tif", film(6, 48).astype(np.uint8), "TYX")
    given = write("noisy/a.tif", (clean + random.normal(0, 20, clean.shape)).astype(np.float32), "TYX")
    Path("planewise.py").write_text("def same(noisy, sigma):\n    assert noisy.shape == (48, 48)\n    return noisy\n")
    data = {"test": {"tiny": {"noisy": "noisy", "clean": "clean"}}}
    together = run_stages(data=data, evaluate={"methods": ["dct"], "baselines": {"same": "planewise.py:same"}})
    assert list(scores(together, "same").values()) == pytest.approx(by_plane(clean, given), abs=1e-3)
    together, alone = scores(together), scores(run_stages(evaluate={"neighbours": False}))
    assert len(alone) == 6 and all(together[row] > alone[row] + 1 for row in alone)


def test_the_planes_of_a_16_bit_stack_share_their_scale(run_stages):
    write("s/a.tif", (film(3, 32) * np.array([10, 20, 40])[:, None, None]).astype(np.uint16))
    stages = run_stages(data={"test": {"tiny": "s"}}, evaluate={"methods": ["dct"]})
    with np.load(f"{stages['scores/denoise/dct/tiny']}/examples.npz") as example:
        assert 40 < example["sigma25/clean"].max() < 80  # a quarter of the brightest plane


DEEP = {
    "data": {"train": "volumes", "test": {"tiny": "s"}},
    "dictionary": {"patch_size": 4, "patch_depth": 3, "n_atoms": 64, "local_atoms": 48, "standard_passes": 5},
    "evaluate": {"methods": ["dct", "standard", "split_merge"]},
}


@pytest.fixture
def stacks(fresh):
    write(fresh.folder / "volumes/a.tif", volume(6, 48).astype(np.uint8))
    write(fresh.folder / "volumes/b.tif", film(4, 48).astype(np.uint8))
    write(fresh.folder / "s/a.tif", volume(4, 32, seed=1).astype(np.uint8))
    return fresh.configure(**DEEP)


def test_blocks_are_every_run_of_planes_within_a_channel(stacks, run_stages, random):
    given = write("own/a.tif", random.integers(256, size=(4, 2, 16, 16), dtype=np.uint8), "ZCYX")
    write("own/short.tif", random.integers(256, size=(2, 16, 16), dtype=np.uint8))
    stages = run_stages(data={"train": "own"}, evaluate={"methods": ["standard"]})
    found = np.concatenate([np.load(path) for path in Path(stages["patches"]).glob("shard-*.npy")])
    every = sliding_window_view(given / 255, (4, 4, 3), (2, 3, 0)).reshape(-1, 48)
    every = every - every.mean(axis=1, keepdims=True)
    nearest = (found @ every.T - (every**2).sum(axis=1) / 2).argmax(axis=1)
    assert len(set(nearest)) == len(found) == len(every)
    np.testing.assert_allclose(found, every[nearest], atol=1e-5)


def test_snakemake_learns_scores_and_restores_with_blocks(stacks):
    given = write(stacks.folder / "in/a.tif", seeded(stacks.folder / "s/a.tif", volume(4, 32, seed=2), 25))
    stacks.configure(restore={"input": "in", "method": "split_merge"}).run()
    (named,) = (stacks.folder / "results/by-name").iterdir()
    assert [load(named / f"{name}.safetensors").depth for name in DEEP["evaluate"]["methods"]] == [3] * 3
    expected = denoise(given, model=named / "split_merge.safetensors", axes="ZYX")
    np.testing.assert_allclose(tifffile.imread(named / "restored/a.tif"), expected, atol=1e-3)
    rows = [row for path in stacks.folder.glob("results/evaluate/*/") for row in read_record(path)["rows"]]
    assert len(rows) == 12 and all(row["scores"]["psnr"] > row["scores"]["input_psnr"] + 6 for row in rows)


@pytest.mark.parametrize(
    ("sections", "message"),
    [
        ({"data": {"train": "train"}}, "no image in data.train has that many planes"),
        ({"data": {"test": {"tiny": "test"}}}, "d.png has fewer planes"),
        ({"data": {"noisy": True}}, "needs clean stacks"),
        ({"evaluate": {"neighbours": False}}, "needs evaluate.neighbours"),
        ({"evaluate": {"methods": ["lista"]}}, "cannot start from"),
        ({"inpaint": {"methods": ["dct"]}}, "cannot inpaint"),
        ({"restore": {"input": "s", "method": "dct", "neighbours": False}}, "needs restore.neighbours"),
    ],
)
def test_what_blocks_cannot_do_is_refused_before_any_job(stacks, run_stages, sections, message):
    with pytest.raises(ValueError, match=message):
        run_stages(**sections)
    assert not list(Path("results").glob("*/*/record.json"))
