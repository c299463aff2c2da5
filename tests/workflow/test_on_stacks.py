"""The workflow's tests on stacks, and its 3-D patches."""

from pathlib import Path

import numpy as np
import pytest
import tifffile
from support.stacks import film, volume

from sparseloom import denoise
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
    Path("mine.py").write_text("def same(noisy, sigma):\n    assert noisy.shape == (48, 48)\n    return noisy\n")
    data = {"test": {"tiny": {"noisy": "noisy", "clean": "clean"}}}
    together = run_stages(data=data, evaluate={"methods": ["dct"], "baselines": {"same": "mine.py:same"}})
    assert list(scores(together, "same").values()) == pytest.approx(by_plane(clean, given), abs=1e-3)
    together, alone = scores(together), scores(run_stages(evaluate={"neighbours": False}))
    assert len(alone) == 6 and all(together[row] > alone[row] + 1 for row in alone)


def test_the_planes_of_a_16_bit_stack_share_their_scale(run_stages):
    write("s/a.tif", (film(3, 32) * np.array([10, 20, 40])[:, None, None]).astype(np.uint16))
    stages = run_stages(data={"test": {"tiny": "s"}}, evaluate={"methods": ["dct"]})
    with np.load(f"{stages['scores/denoise/dct/tiny']}/examples.npz") as example:
        assert 40 < example["sigma25/clean"].max() < 80  # a quarter of the brightest plane
