"""The learning stages on CuPy: their memory, their clocks and their launches."""

import time

import numpy as np
import pytest
from support import cupy_on_cpu
from support.samples import unit_atoms

from sparseloom import DictionaryLearner, sparse_encode
from sparseloom.coding import cuda
from sparseloom.coding.coder import Objective
from sparseloom.core.devices import to_device, to_host
from sparseloom.dictionary import split_merge
from sparseloom.dictionary.descent import Descent
from sparseloom.dictionary.loop import Schedule
from sparseloom.dictionary.moments import add_up, measure
from sparseloom.dictionary.signals import Signals
from sparseloom.pipeline.data import shards

pytestmark = pytest.mark.cupy


def test_how_signals_are_cut_into_shards_changes_no_bit(random):
    atoms = to_device(unit_atoms(random, 24, 12, np.float32)[None], "cuda")
    signals = random.standard_normal((1, 300, 12), np.float32) * random.lognormal(0, 3, (300, 1)).astype(np.float32)
    energy, signals = to_device(np.array([np.square(signals).sum(dtype=float)]), "cuda"), to_device(signals, "cuda")
    whole = measure([signals], atoms, Objective(3), energy=energy)
    parts = add_up(
        measure([signals[:, a:b]], atoms, Objective(3), energy=energy) for a, b in ((0, 7), (7, 190), (190, 300))
    )
    for name in ("gram", "cross", "misfits"):
        assert (to_host(getattr(parts, name)) == to_host(getattr(whole, name))).all()


def test_dead_atoms_are_renewed_alike_on_both_devices(random):
    start, signals = unit_atoms(random, 40, 12), random.standard_normal((200, 12))
    start[10:] = start[0]  # thirty ties, at a load of zero
    cpu, gpu = (DictionaryLearner(40, 2, 1, passes=5, init=start, device=d).fit(signals) for d in ("cpu", "cuda"))
    np.testing.assert_allclose(gpu.components_, cpu.components_, atol=1e-6)
    assert len(np.unique(cpu.components_.round(3), axis=0)) > 20


def test_sparse_codes_on_the_gpu_can_be_inverted(random):
    signals = random.standard_normal((50, 12))
    learner = DictionaryLearner(24, 3, 1, passes=1, device="cpu").fit(signals)
    restored = learner.inverse_transform(sparse_encode(to_device(signals, "cuda"), learner.components_, sparsity=3))
    np.testing.assert_allclose(restored.get(), learner.inverse_transform(learner.transform(signals)), atol=1e-9)


@pytest.mark.emulated
@pytest.mark.parametrize("first_pass", [0, 10], ids=["in parts", "whole"])
def test_a_typical_update_from_100_000_patches_takes_at_most_40_launches(first_pass):
    import cupy

    with cupy_on_cpu.recording(run=False):
        signals = Signals(cupy.empty((100_000, 64), np.float32), cupy.zeros(100_000, int), pieces_at_once=100_000)
        descent = Descent(signals, Objective(10), "mod", [16] * 10 + [1] * 10, 1.8)
        states, counts, waits = descent.updates(cupy.empty((1, 256, 64), np.float32), first_pass), [], []
        for _ in range(3):
            with cupy_on_cpu.recording() as sent:
                next(states)
            counts.append(sent.launches)
            waits.append(any(event.name == "to the host" for event in sent.events))
    assert 10 < np.mean(counts) <= 40 and sum(waits) == 1  # to renew atoms


@pytest.mark.emulated
@pytest.mark.parametrize("free", [2**29, 2**31])
def test_a_stack_of_shards_fits_in_what_is_free(monkeypatch, free):
    import cupy

    (pool := cupy.get_default_memory_pool()).free_all_blocks()
    monkeypatch.setattr(cupy_on_cpu.card, "memory", free)
    with cupy_on_cpu.recording(run=False):
        count = split_merge.shards_at_once(cupy.empty((25_000, 64), np.float32), 128)
        stack, start = cupy.empty((count, 25_000, 64), np.float32), cupy.empty((128, 64), np.float32)
        split_merge.learn_locally(stack, start, Schedule(Objective(5), 2))
    assert free / 8 < pool.total_bytes() < 0.75 * free


DICTIONARIES = {
    "device": "cuda",
    "data": {"test": {}},
    "evaluate": {"methods": ["split_merge", "standard"]},
    "dictionary": {"n_patches": 400, "local_passes": 4, "merge_passes": 4, "standard_passes": 5},
}


def test_resident_and_streamed_shards_give_the_same_dictionaries(run_stages, fresh, monkeypatch):
    models = []
    for free in (2**36, 0):
        monkeypatch.setattr(shards, "free_gpu_bytes", lambda free=free: free)
        run_stages(**DICTIONARIES)
        models.append([fresh.model(rule) for rule in ("merge", "learn_standard")])
        (fresh.folder / "results").rename(fresh.folder / f"with-{free}")
    assert models[0] == models[1]


@pytest.mark.emulated
def test_the_clock_waits_for_the_card_and_not_for_the_compiler(run_stages, fresh, monkeypatch):
    import cupy

    def card_time():
        """Each launch takes a second, which the host sees only when it next waits. Compiling takes for ever."""
        waited = max((n for n, event in enumerate(sent.events) if event.name == "to the host"), default=0)
        return sum(event.kind == "kernel" for event in sent.events[:waited]) + 1e6 * sent.counts()["compile"]

    cupy.clear_memo()  # so that kernels which other tests have used load again
    cuda.load_kernel.cache_clear()
    with cupy_on_cpu.recording() as sent:
        monkeypatch.setattr(time, "perf_counter", card_time)
        run_stages(**DICTIONARIES)
    assert sent.counts()["compile"] >= 4
    assert 5 * 12 < fresh.record("learn_standard")["metrics"]["total_seconds"] < 1e6
    assert 10 * 12 < fresh.record("merge")["metrics"]["total_seconds"] < 1e6
