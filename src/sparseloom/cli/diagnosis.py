"""`sparseloom check`: versions, devices, the self-test and short timings, as text for a bug report."""

import platform
import time
from collections.abc import Callable, Iterator
from importlib.metadata import PackageNotFoundError, version
from typing import Any

from sparseloom.cli import selftest
from sparseloom.core import devices
from sparseloom.core.devices import LIBRARIES, to_device, to_host
from sparseloom.core.threads import serial_blas, thread_count
from sparseloom.pipeline.jobs.execute import processor
from sparseloom.pipeline.jobs.job_set import code_version

OTHER_PACKAGES = ("numba", "scipy", "scikit-learn", "snakemake", "snakemake-executor-plugin-slurm", "mlflow")
SIGNALS, N_ATOMS, SPARSITY = 20_000, 256, 10
SIDE, CROPS, CROP_SIDE = 256, 4, 64
REPEATS = 3


def _versions() -> Iterator[str]:
    yield f"sparseloom {code_version()}"
    yield f"Python {platform.python_version()} on {platform.platform()}"
    for name in OTHER_PACKAGES:
        try:
            yield f"{name} {version(name)}"
        except PackageNotFoundError:
            yield f"{name} is not installed"
    yield from (f"{name} {number}" for name, number in devices.gpu_packages().items() if name != "sparseloom")


def _timed(work: Callable[[], Any]) -> str:
    """`work` must wait for its device. The first call, which compiles, is shown apart."""
    seconds = []
    for _ in range(1 + REPEATS):
        started = time.perf_counter()
        work()
        seconds.append(time.perf_counter() - started)
    return f"{1000 * min(seconds[1:]):.2f} ms (first call {seconds[0]:.1f} s)"


def _time_dictionaries(device: str) -> Iterator[str]:
    from sparseloom.coding.coder import Objective
    from sparseloom.coding.encode import sparse_encode
    from sparseloom.dictionary.loop import Schedule, learn

    signals, atoms, guess = (to_device(each, device) for each in selftest.planted_problem(SIGNALS, N_ATOMS, SPARSITY))
    size = f"{SIGNALS:,} signals, {N_ATOMS} atoms, sparsity {SPARSITY}"
    with serial_blas():
        yield f"coding, {size}: " + _timed(lambda: to_host(sparse_encode(signals, atoms, sparsity=SPARSITY).data[:1]))
        yield f"learning pass, {size}: " + _timed(
            lambda: to_host(learn(signals[None], guess[None], Schedule(Objective(SPARSITY), 1)).atoms)
        )


def _time_network(device: str) -> Iterator[str]:
    import torch

    from sparseloom.lista.network import choose_executor, triton_obstacle
    from sparseloom.restoration.api import load

    network = load("grey").to(device)
    image, crops = (torch.rand(n, 1, side, side, device=device) for n, side in ((1, SIDE), (CROPS, CROP_SIDE)))
    reason = "float32 on a CPU" if device == "cpu" else triton_obstacle(image.device) or "Triton runs on this card"
    yield f"network executor: {choose_executor(image).__module__.rpartition('_')[2]} ({reason})"
    yield f"network, {SIDE}×{SIDE}, grey model: " + _timed(lambda: network(image, 0.1)[0, 0, 0, 0].item())
    weights = list(network.requires_grad_().parameters())
    yield f"network gradient, {CROPS} crops of {CROP_SIDE}×{CROP_SIDE}: " + _timed(
        lambda: torch.autograd.grad(network(crops, 0.1).square().mean(), weights)[0].sum().item()
    )


def check(show: Callable[[str], None]) -> bool:
    """Hand each line of the report to `show` as soon as it is known. Returns whether nothing failed."""
    show("\n  ".join(["Versions", *_versions()]))
    cards = devices.visible_gpus()
    show(f"Devices\n  cpu: {processor()}, {thread_count()} thread(s)")
    for number, card in enumerate(cards):
        show(f"  card {number}: {card.name}, driver {card.driver}")
    show("Self-test" if cards else f"Self-test\n  not run: {devices.missing_card()}")
    failed, paths = False, [("cpu", library) for library in LIBRARIES]
    for number, card in enumerate(cards):
        for library, work in LIBRARIES.items():
            cause = devices.verdicts[library, card.uuid] = devices.self_test(library, card, again=True)
            show(f"  card {number}, {work}: {f'FAILED: {cause}' if cause else 'passed'}")
            failed |= bool(cause)
            if number == 0 and not cause:
                paths.append(("cuda", library))
    show(f"Timings (best of {REPEATS})")
    for device, library in paths:
        try:
            for line in (_time_network if library == "torch" else _time_dictionaries)(device):
                show(f"  {device}: {line}")
        except Exception as error:  # the other paths still belong in the report
            show(f"  {device}: {LIBRARIES[library]} FAILED: {selftest.describe(error)}")
            failed = True
    return not failed
