"""The learning stages take the estimator's steps."""

from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pytest
from PIL import Image
from support.samples import camera

from sparseloom import DictionaryLearner, load, sparse_encode
from sparseloom.dictionary.dct import dct_atoms
from sparseloom.dictionary.defaults import refining_cuts
from sparseloom.pipeline.config.loading import load_settings
from sparseloom.pipeline.data import shards
from sparseloom.pipeline.jobs.job import Job
from sparseloom.pipeline.jobs.records import read_curve
from sparseloom.pipeline.stages import checkpoint, draw_figures, merge, report

# Three pieces, which start in three of the five shards. The passes have 23, 8, 3 and 1 updates.
SETTINGS = {"n_patches": 20_000, "n_shards": 5, "local_atoms": None, "refine_passes": 4, "standard_passes": 3}


class InOrder(np.random.RandomState):
    def permutation(self, count):
        return np.arange(count)


@pytest.fixture
def learn(run_stages, monkeypatch):
    """Returns the stages, and the shards' patches."""
    for name in "abc":
        Image.fromarray(np.roll(camera(128), ord(name), axis=0)).save(f"train/{name}.png")
    for stage in (draw_figures, report):
        monkeypatch.setattr(stage, "run", lambda job: {})

    def run(**changes):
        evaluate = {"methods": ["split_merge", "standard"]}
        stages = run_stages(data={"test": {}}, evaluate=evaluate, dictionary=SETTINGS | changes)
        return stages, np.concatenate([np.load(path) for path in sorted(Path(stages["patches"]).glob("shard-*.npy"))])

    return run


def atoms_of(stages, method="split_merge"):
    return load(f"{stages[f'model/{method}']}/model.safetensors").atoms


def fitted(patches, n_shards, **options):
    return DictionaryLearner(36, 4, n_shards, device="cpu", random_state=InOrder(), **options).fit(patches).components_


@pytest.mark.parametrize("room", [2**28, 0], ids=["resident", "streamed"])
def test_the_estimator_and_the_workflow_learn_the_same_from_the_same_shards(learn, monkeypatch, room):
    monkeypatch.setattr(shards, "CPU_RESIDENT_BYTES", room)
    stages, patches = learn(refine_passes=None if room else 4)
    assert np.array_equal(atoms_of(stages), fitted(patches, 5, passes=None if room else 4))
    assert np.array_equal(atoms_of(stages, "standard"), fitted(patches, 1, passes=3))


@pytest.mark.parametrize("options", [{"penalty": 0.1}, {"nonnegative": True, "update": "ksvd"}], ids=str)
def test_so_they_do_with_every_objective_and_update(learn, options):
    stages, patches = learn(**options)
    assert np.array_equal(atoms_of(stages), fitted(patches, 5, passes=4, **options))
    assert np.array_equal(atoms_of(stages, "standard"), fitted(patches, 1, passes=3, **options))
    spread = Job.read(Path(stages["model/split_merge"])).execution["first_whole_pass"] < 4
    assert spread == ("update" not in options)


def test_the_papers_method_starts_from_the_dct_and_ends_at_the_merge(learn, fresh):
    stages, patches = learn(init="dct", refine_passes=0)
    np.testing.assert_allclose(atoms_of(stages), fitted(patches, 5, passes=0, init=dct_atoms(36, 8)), atol=1e-3)
    residual = patches - sparse_encode(patches, atoms_of(stages), sparsity=4) @ atoms_of(stages)
    error = 20 * np.log10(np.linalg.norm(residual) / np.linalg.norm(patches))
    assert fresh.record("merge")["metrics"]["merged_error_db"] == pytest.approx(error, abs=1e-3)
    Path("config.yaml").write_text("preset: paper")
    assert (load_settings().dictionary.init, load_settings().dictionary.refine_passes) == ("dct", 0)


@pytest.mark.parametrize("how", ["as jobs", "interrupted"])
def test_how_refining_is_run_changes_no_bit(learn, fresh, monkeypatch, how):
    stages, _ = learn(shards_per_job=1)
    job, model = Job.read(Path(stages["model/split_merge"])), fresh.model("merge")
    curve = [point["error_db"] for point in read_curve(job.folder)]
    assert len(curve) == 4 and curve[-1] < fresh.record("merge")["metrics"]["merged_error_db"] - 0.1
    (job.folder / "model.safetensors").unlink()
    if how == "as jobs":
        assert job.execution["first_whole_pass"] == 3
        measures = [f"measure-3-{batch}" for batch in job.execution["batches"]]
        for part in ("update-0", "update-1", "update-2", "update-3", *measures, "update-4"):
            merge.run_part(job, part)
    else:
        with monkeypatch.context() as patch, pytest.raises(OSError):
            patch.setattr(checkpoint, "CHECKPOINT_SECONDS", -1)
            patch.setattr(checkpoint, "write_curve", Mock(side_effect=[None, OSError]))
            merge.run(job)
        assert len(checkpoint.Checkpoint.read(job.folder / checkpoint.CHECKPOINT, "cpu").history) == 2
    merge.run(job)
    assert fresh.model("merge") == model
    assert [point["error_db"] for point in read_curve(job.folder)] == pytest.approx(curve, abs=1e-9)


def test_fewer_patches_never_cut_a_pass_finer(random):
    """The plan, which knows only the most that there can be, counts on it."""
    for _ in range(200):
        (few, many), passes = np.sort(random.integers(1, 10**6, 2)).tolist(), int(random.integers(1, 40))
        coarse, fine = refining_cuts(few, 64, passes), refining_cuts(many, 64, passes)
        assert np.less_equal(coarse, fine).all() and fine == sorted(fine, reverse=True) and fine[-1] == 1
