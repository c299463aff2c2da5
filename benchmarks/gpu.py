"""Coding, learning and the network on a GPU, with the data already there."""

from functools import partial

import numpy as np
import torch

from benchmarks.common import (
    coding_problems,
    compare,
    held_out_error,
    patch_problem,
    pictures,
    residual,
    timed,
    with_noise,
)
from benchmarks.network import networks
from sparseloom import Dictionary, DictionaryLearner, denoise, sparse_encode
from sparseloom.core.devices import choose_device, to_device
from sparseloom.dictionary.dct import dct_atoms

on_gpu = partial(timed, device="cuda")


def coding(name, signals, atoms, sparsity):
    from orthogonal_matching_pursuit_gpu import run_omp

    placed = to_device(signals, "cuda"), to_device(atoms, "cuda")
    tensors = torch.tensor(atoms.T).cuda(), torch.tensor(signals).cuda()
    codes, ours = on_gpu(lambda: sparse_encode(*placed, sparsity=sparsity), 20)
    theirs, peer = on_gpu(lambda: run_omp(*tensors, sparsity, tol=None, normalize=False, fit_intercept=False), 10)
    theirs = theirs.cpu().numpy()
    solved = np.isfinite(theirs).all(axis=1)  # the peer gives NaN for a signal that needs fewer atoms
    errors = [residual(signals[solved], each[solved], atoms) for each in (codes.get(), theirs)]
    assert solved.mean() > 0.9 and abs(errors[0] / errors[1] - 1) < 0.01
    compare(f"{name}, n={len(signals)}", ours, "omp-gpu", peer, "residuals {:.3f}, {:.3f}".format(*errors))


def learning():
    patches = to_device(patch_problem()[0], "cuda")
    methods = {"100 standard passes": {"n_shards": 1, "init": dct_atoms(256, 8)}, "default fit": {}}
    for name, options in (methods | {"fit, 10 passes": {"passes": 10}}).items():
        learner, seconds = on_gpu(partial(DictionaryLearner(device="cuda", random_state=0, **options).fit, patches))
        print(f"{name:<44} {seconds:.4f} s, {held_out_error(learner.components_):.3f} dB", flush=True)


def main():
    if "cpu" in (choose_device("auto"), choose_device("auto", "torch")):
        print("Left out: it needs a GPU that CuPy and PyTorch can use.")
        return
    for name, signals, atoms, sparsity in coding_problems():
        coding(name, signals.astype(np.float32), atoms.astype(np.float32), sparsity)
    learning()
    given = with_noise(pictures("set12")["10.png"], 25)
    networks(given, "cuda")
    for name, model in (("shipped model", None), ("DCT dictionary", Dictionary(dct_atoms(256, 8)))):
        seconds = on_gpu(partial(denoise, given, 25, model=model, device="cuda"), 10)[1]
        print(f"denoise, 512², {name}, from and to NumPy: {seconds:.4f} s")
