"""Penalties, signs, updates and starts as settings, and the `ksvd` method."""

from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from support.project import DICTIONARY_ONLY

from sparseloom import denoise
from sparseloom.pipeline.config.loading import validate
from sparseloom.pipeline.reporting.scores import mean_scores


def test_a_sweep_over_them_gives_a_run_and_a_dictionary_for_each(finished):
    sweep = {"dictionary.penalty": [None, 0.1]}
    dictionary = {"nonnegative": True, "init": "patches", "update": "ksvd", "refine_passes": 1, "refine_as_jobs": True}
    finished.configure(sweep=sweep, dictionary=dictionary, evaluate={"methods": ["split_merge", "ksvd"]}).run()
    runs = [run.data for run in finished.runs() if run.data.params["dictionary.init"] == "patches"]
    scores = {run.metrics["psnr/split_merge/tiny/sigma25"] for run in runs}
    assert len(scores) == 2 and min(scores) > runs[0].metrics["input_psnr/split_merge/tiny/sigma25"] + 4
    assert len({run.metrics["psnr/ksvd/tiny/sigma25"] for run in runs}) == 1
    assert all(("dictionary.sparsity" in run.params) == (run.params["dictionary.penalty"] == "null") for run in runs)


def test_ksvd_is_scored_and_restores_with_no_training(run_stages):
    evaluate = {"methods": ["ksvd"], "baselines": {"again": "ksvd"}}
    stages = run_stages(evaluate=evaluate, restore={"input": "test", "method": "ksvd", "sigma": 9})
    (scores,) = mean_scores(stages).values()
    assert scores["ksvd"]["psnr"] == scores["again"]["psnr"] > scores["ksvd"]["input_psnr"] + 4
    assert "images" not in stages
    source = next(Path("test").iterdir())
    restored = np.asarray(Image.open(Path(stages["restored"], "images", source.name)))
    assert (restored == denoise(np.asarray(Image.open(source)), 9, model="ksvd")).all()


def test_a_penalty_that_leaves_nothing_to_learn_stops_the_run(run_stages):
    with pytest.raises(ValueError, match="every code zero"):
        run_stages(**DICTIONARY_ONLY, dictionary={"penalty": 255})


def test_a_baseline_may_be_called_ksvd_unless_the_method_runs_too():
    assert validate({"evaluate": {"baselines": {"ksvd": "mine.py:f"}}})
    with pytest.raises(ValueError, match="name ksvd is taken"):
        validate({"evaluate": {"methods": ["ksvd"], "baselines": {"ksvd": "mine.py:f"}}})
