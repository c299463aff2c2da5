"""Recover a known random dictionary from its sparse mixtures: Table 1 of Mukherjee and Seelamantula."""

import time
from collections import defaultdict
from typing import Any

import numpy as np

from sparseloom.coding.encode import sparse_encode
from sparseloom.core.progress import Progress
from sparseloom.dictionary.estimator import DictionaryLearner
from sparseloom.pipeline.jobs.job import Job
from sparseloom.pipeline.jobs.records import Record

LENGTH, N_ATOMS, SPARSITY, N_SIGNALS = 30, 60, 6, 40_000
RECOVERED = 0.98
PAPER_SPLIT = {
    "n_shards": 40,
    "local_atoms": 50,
    "local_sparsity": 3,
    "local_passes": 100,
    "merge_passes": 100,
}


def planted_problem(random: np.random.Generator, n_signals: int = N_SIGNALS) -> tuple[np.ndarray, np.ndarray]:
    atoms = random.standard_normal((N_ATOMS, LENGTH))
    atoms /= np.linalg.norm(atoms, axis=1, keepdims=True)
    support = random.random((n_signals, N_ATOMS)).argsort(axis=1)[:, :SPARSITY]
    return atoms, np.einsum("ns,nsm->nm", random.standard_normal(support.shape), atoms[support]).astype(np.float32)


def recovery_percent(planted: np.ndarray, learned: np.ndarray) -> float:
    return float(100 * (np.abs(planted @ learned.T).max(axis=1) >= RECOVERED).mean())


def run(job: Job) -> Record:
    results, progress = defaultdict(list), Progress(job.rule, job.settings["trials"])
    for trial in range(job.settings["trials"]):
        planted, signals = planted_problem(np.random.default_rng([job.settings["seed"], trial]))
        methods: dict[str, dict[str, Any]] = {
            "standard": {"n_shards": 1, "init": signals[:N_ATOMS]},
            "split_merge": PAPER_SPLIT | {"passes": 0, "init": signals[:N_ATOMS]},
            "default": {},
        }
        for method, options in methods.items():
            started = time.perf_counter()
            learner = DictionaryLearner(
                N_ATOMS, SPARSITY, device=job.execution["device"], random_state=trial, **options
            )
            atoms = learner.fit(signals).components_
            results[f"seconds/{method}"].append(time.perf_counter() - started)
            residual = signals - sparse_encode(signals, atoms, sparsity=SPARSITY) @ atoms
            results[f"error_db/{method}"].append(20 * np.log10(np.linalg.norm(residual) / np.linalg.norm(signals)))
            results[f"percent/{method}"].append(recovery_percent(planted, atoms))
        progress.update(trial + 1)
    return {
        "device": learner.device_,
        "metrics": {name: float(np.mean(values)) for name, values in results.items()},
    }
