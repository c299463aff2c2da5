"""Solve tiny problems on a card and on the CPU, and compare. `devices.self_test` runs this in a process of its own.

The problems have one clear answer, so that rounding cannot fail a sound card.
"""

from collections.abc import Iterator
from importlib import import_module
from typing import Any, NamedTuple

import numpy as np

from sparseloom.core import devices
from sparseloom.core.devices import to_device, to_host

SPARSITY = 3
NOISE = 0.002
LONGEST_CAUSE = 500
# What the libraries say of a card that they were not built for, and the cure.
ADVICE = {
    "--gpu-architecture": "this NVRTC cannot compile for the card; for a V100 or older, install the extra cuda12",
    "no kernel image": "this build has no code for the card; for a V100 or older, see docs/installing.md",
    "driver on your system is too old": "install a PyTorch that is built for this driver's CUDA version",
    "cudaErrorInsufficientDriver": "install the extra for this driver's CUDA version, cuda12 or cuda13",
}


class Comparison(NamedTuple):
    what: str
    difference: float
    limit: float


def _difference(ours: np.ndarray, reference: np.ndarray, axis: int | None = None) -> Any:
    return np.linalg.norm(ours - reference, axis=axis) / np.linalg.norm(reference, axis=axis)


def planted_problem(count: int, n_atoms: int, sparsity: int, length: int = 64) -> tuple[np.ndarray, ...]:
    """Signals that are sums of a few unit atoms, those atoms, and a rough guess at them."""
    random = np.random.default_rng(0)
    atoms, offsets = random.standard_normal((2, n_atoms, length))
    guess = atoms + 0.2 * offsets
    atoms, guess = (rows / np.linalg.norm(rows, axis=1, keepdims=True) for rows in (atoms, guess))
    support = random.random((count, n_atoms)).argsort(axis=1)[:, :sparsity]
    values = random.uniform(1, 2, support.shape) * random.choice([-1, 1], support.shape)
    signals = np.einsum("ns,nsl->nl", values, atoms[support]) + NOISE * random.standard_normal((count, length))
    return tuple(array.astype(np.float32) for array in (signals, atoms, guess))


def compare_dictionaries(device: str) -> Iterator[Comparison]:
    from sparseloom.coding.coder import Objective
    from sparseloom.coding.encode import sparse_encode
    from sparseloom.dictionary.loop import Schedule, learn

    signals, atoms, guess = planted_problem(1000, 48, SPARSITY)
    few = signals[:200]
    limits: dict[str, dict[str, Any]] = {
        "coding": {"sparsity": SPARSITY},
        "coding to a residual": {"max_residual": 100 * NOISE},
        "masked coding": {"sparsity": SPARSITY, "mask": np.random.default_rng(1).random(few.shape) < 0.8},
        "coding with a penalty": {"penalty": 0.3},
    }
    for what, options in limits.items():
        codes = sparse_encode(to_device(few, device), atoms, **options)
        ours = (codes.get() if device == "cuda" else codes).toarray()
        rows = _difference(ours, sparse_encode(few, atoms, **options).toarray(), axis=1)
        yield Comparison(what, np.quantile(rows, 0.98), 5e-3)  # a near tie may send the odd signal another way

    def learnt(problems: int, update: str, place: str) -> np.ndarray:
        shards, start = signals.reshape(problems, -1, signals.shape[1]), np.stack([guess] * problems)
        schedule = Schedule(Objective(SPARSITY), 1, update)
        return to_host(learn(to_device(shards, place), to_device(start, place), schedule).atoms)

    for what, count, update in (
        ("learning", 1, "mod"),
        ("learning on a stack of shards", 2, "mod"),
        ("K-SVD", 2, "ksvd"),
    ):
        yield Comparison(what, _difference(learnt(count, update, device), learnt(count, update, "cpu")), 1e-2)


def _network_results(**placement: Any) -> dict[str, np.ndarray]:
    import torch

    from sparseloom.lista.architecture import Architecture
    from sparseloom.lista.network import ConvLista

    random, network = torch.Generator().manual_seed(0), ConvLista(Architecture(3, 64, 8, 2), (0.0, 0.2))
    with torch.no_grad():
        network.analysis.normal_(std=1 / 32, generator=random)
        network.synthesis.copy_(network.analysis)
        network.threshold.uniform_(0, 0.02, generator=random)
    network.to(**placement)
    image = (0.2 * torch.randn(2, 1, 32, 48, generator=random)).to(**placement)
    known = (torch.rand(image.shape, generator=random) < 0.7).to(image.device)
    with torch.no_grad():
        results = {"output": network(image, 0.1), "masked output": network(image, 0.1, known)}
    network(image, 0.1).square().mean().backward()
    results |= {f"{name} gradient": weights.grad for name, weights in network.named_parameters()}
    return {name: tensor.cpu().double().numpy() for name, tensor in results.items()}


def compare_network(device: str) -> Iterator[Comparison]:
    import torch

    ours, reference = _network_results(device=device), _network_results(dtype=torch.float64)
    for name in ours:
        # The fused kernels work in half precision, where a few codes fall on the other side of their threshold.
        limit = 6e-2 if name.endswith("gradient") else 1e-2
        yield Comparison(f"the network's {name}", _difference(ours[name], reference[name]), limit)


def describe(error: Exception) -> str:
    """On one line, with the cure if we know it."""
    text = f"{type(error).__name__}: {' '.join(str(error).split())}"
    return "".join([text[:LONGEST_CAUSE], *(f" ({advice})" for sign, advice in ADVICE.items() if sign in text)])


def failure(library: str, device: str = "cuda") -> str | None:
    try:
        if device == "cuda":  # a library that does not fit the driver says so best when it starts
            cuda = import_module(library).cuda
            (cuda.init if library == "torch" else cuda.runtime.getDeviceCount)()
        for what, difference, limit in (compare_network if library == "torch" else compare_dictionaries)(device):
            if not difference <= limit:  # so that NaN fails
                return f"{what} differs from the CPU's by {difference:.2g}, where {limit:g} is allowed"
    except Exception as error:
        return describe(error)
    return None


def main(library: str) -> None:
    devices.verdicts.update({(library, card.uuid): None for card in devices.visible_gpus()})  # no test within a test
    cause = failure(library)
    print(f"\nself-test failed: {cause}" if cause else "\nself-test passed", flush=True)
