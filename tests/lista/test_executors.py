import os
import subprocess
import sys
from importlib import import_module

import pytest
import torch
from support.plain_lista import plain_unroll

# batch, channels, height, width, steps, filters, size, stride, masked
PROBLEMS = [
    (2, 1, 20, 26, 3, 20, 8, 2, False),
    (1, 1, 9, 11, 3, 64, 7, 1, True),
    (2, 3, 12, 10, 2, 70, 8, 2, True),
    (1, 2, 18, 9, 3, 16, 8, 3, False),
    (1, 1, 8, 12, 2, 16, 4, 4, True),
    (1, 1, 2, 2, 1, 8, 8, 2, False),
]
# Tall and wide enough that the CPU's bands, ring of codes and blocks all wrap round.
LARGE_PROBLEMS = [(1, 1, 180, 104, 4, 64, 8, 2, True), (3, 3, 30, 1100, 3, 8, 5, 1, False)]
EXECUTORS = [
    ("cpu", "cpu"),
    ("portable", "cpu"),
    pytest.param("triton", "cpu", id="triton-interpreted"),
    pytest.param("triton", "cuda", marks=pytest.mark.gpu),
    pytest.param("portable", "cuda", marks=pytest.mark.gpu),
]


def problem(batch, channels, height, width, steps, filters, size, stride, masked):
    random = torch.Generator().manual_seed(0)
    image, out_grad = torch.randn(2, batch, channels, height, width, generator=random)
    mask = (torch.rand(batch, 1, height, width, generator=random) > 0.4).float() if masked else None
    banks = torch.randn(2, steps, filters, channels, size, size, generator=random) * stride / size / filters**0.5
    thresholds = torch.rand(steps, batch, filters, generator=random) * stride / filters**0.5
    return [image, mask, *banks, thresholds], stride, out_grad


def outputs(unroll, tensors, stride, out_grad, **placement):
    tensors = [None if tensor is None else tensor.to(**placement).clone() for tensor in tensors]
    with torch.no_grad():
        inferred = unroll(*tensors, stride)
    leaves = [tensors[index].requires_grad_() for index in (0, 2, 3, 4)]
    trained = unroll(*tensors, stride)
    results = [inferred, trained.detach(), *torch.autograd.grad(trained, leaves, out_grad.to(trained))]
    return [result.cpu().double() for result in results]


def check(name, device, sizes):
    unroll = import_module(f"sparseloom.lista.executors.{name}").unroll
    ours = outputs(unroll, *problem(*sizes), device=device)
    expected = outputs(plain_unroll, *problem(*sizes), dtype=torch.float64)
    # In half precision, a few codes at their threshold fall on its other side, which the gradients feel.
    tolerances = [3e-3] * 2 + [6e-2] * 4 if name == "triton" else [1e-5] * 2 + [2e-3] * 4
    for value, reference, tolerance in zip(ours, expected, tolerances, strict=True):
        assert value.shape == reference.shape and reference.norm() > 0
        assert (value - reference).norm() <= tolerance * reference.norm()


@pytest.mark.parametrize("sizes", PROBLEMS, ids=str)
@pytest.mark.parametrize(("name", "device"), EXECUTORS)
def test_output_and_gradients_match_plain_convolutions(name, device, sizes):
    if name == "triton":
        pytest.importorskip("triton")
        if device == "cpu" and not os.environ.get("TRITON_INTERPRET"):
            pytest.skip("the kernels run on the GPU here")
    check(name, device, sizes)


@pytest.mark.parametrize("threads", ["1", "5"])
@pytest.mark.parametrize("sizes", LARGE_PROBLEMS, ids=str)
def test_bands_match_plain_convolutions(monkeypatch, sizes, threads):
    monkeypatch.setenv("OMP_NUM_THREADS", threads)
    check("cpu", "cpu", sizes)


COMPILE = """
import sys, types, torch
from triton.backends.compiler import GPUTarget
from triton.runtime import driver
from sparseloom.lista.executors import triton as execute_triton

def compile_only(kernel, grid, *fixed, **options):
    return lambda *leading: print(kernel.warmup(*leading, *fixed, grid=grid, **options).metadata.shared)

target = lambda: GPUTarget("cuda", int(sys.argv[1]), 32)
driver.set_active(types.SimpleNamespace(get_current_device=int, get_current_stream=int, get_current_target=target))
execute_triton._repeatable = compile_only
for channels, size in ((1, 8), (3, 8), (3, 16)):
    bank = torch.zeros(2, 256, channels, size, size, requires_grad=size == 8)
    out = execute_triton.unroll(torch.zeros(1, channels, 32, 32), None, bank, bank, torch.zeros(2, 1, 256), 2)
    if out.requires_grad:
        out.sum().backward()
"""
SHARED_KILOBYTES = {80: 163, 86: 99, 90: 227}  # that a block may have


@pytest.mark.parametrize("architecture", SHARED_KILOBYTES)
def test_the_triton_kernels_fit_in_shared_memory(tmp_path, architecture):
    pytest.importorskip("triton")
    environment = os.environ | {"TRITON_INTERPRET": "0", "TRITON_CACHE_DIR": str(tmp_path)}
    command = [sys.executable, "-c", COMPILE, str(architecture)]
    result = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    assert 0 < max(map(int, result.stdout.split())) <= SHARED_KILOBYTES[architecture] * 1024


@pytest.mark.parametrize(("name", "device"), EXECUTORS)
def test_gradients_can_be_differentiated_again(name, device):
    found = []
    for unroll in (import_module(f"sparseloom.lista.executors.{name}").unroll, plain_unroll):
        tensors, stride, out_grad = problem(*PROBLEMS[4])
        image, mask, analysis, *rest = (tensor.to(device) for tensor in tensors)
        out = unroll(image.requires_grad_(), mask, analysis.requires_grad_(), *rest, stride)
        (slopes,) = torch.autograd.grad(out, image, out_grad.to(device), create_graph=True)
        found.append(torch.autograd.grad(slopes.square().sum(), analysis)[0])
    assert (found[0] - found[1]).norm() < 1e-2 * found[1].norm()
