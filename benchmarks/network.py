"""Inference and a training step, beside the same network in plain convolutions, and BM3D."""

from contextlib import nullcontext
from unittest.mock import patch

import torch
from support.plain_lista import plain_unroll

from benchmarks.common import compare, pictures, timed, with_noise
from sparseloom import denoise, load, untrained_network
from sparseloom.arrays.metrics import psnr
from sparseloom.core.threads import thread_count
from sparseloom.training.batches import Batch
from sparseloom.training.loop import single_threaded_torch, training_step
from sparseloom.training.optimiser import Optimiser


def plainly():
    return patch("sparseloom.lista.network.choose_executor", lambda image: plain_unroll)


def untrained(*sizes, **options):
    return untrained_network(*sizes, **options, sigma_range=(0.1, 0.1))


@torch.no_grad()
def inference(name, network, given, device):
    image, repeats = torch.tensor(given / 255, device=device).permute(2, 0, 1)[None], 3 if device == "cpu" else 20
    restored, ours = timed(lambda: network(image, 25 / 255), repeats, device=device)
    with plainly():
        expected, plain = timed(lambda: network(image, 25 / 255), repeats // 2, device=device)
    assert (restored - expected).square().mean().sqrt() < 1e-3
    compare(f"inference, 512², {name}, {device}", ours, "plain", plain)


def training(name, network, count, side, device):
    crops = [torch.tensor(picture[:side, :side] / 255) for picture in list(pictures("train400").values())[:count]]
    target = torch.stack(crops).permute(0, 3, 1, 2).contiguous().to(device)
    batch = Batch(
        target + 0.1 * torch.randn_like(target), target, target.new_full((count,), 0.1), None, target.new_zeros(())
    )
    optimiser, losses = Optimiser(network.requires_grad_(), "muon"), target.new_zeros(2)  # its rate is 0
    with single_threaded_torch() if device == "cpu" else nullcontext():
        step = training_step(network, optimiser, "mse", batch, losses[0])
        ours = timed(lambda: step(batch), device=device)[1]
    with plainly(), patch("sparseloom.training.loop._in_cuda_graph", lambda step, *rest: step):
        step = training_step(network, optimiser, "mse", batch, losses[1])
        plain = timed(lambda: step(batch), device=device)[1]
    assert abs(losses[0] / losses[1] - 1) < 0.01
    compare(f"training step, {count} × {side}², {name}, {device}", ours, "plain", plain)


def networks(given, device):
    sized = {
        "30 × 256": (load("grey"), 10, 128),
        "10 × 64": (untrained(10, 64, 8, 2), 4, 64),
        "the paper's": (untrained(3, 64, 7, 1, tied=True, thresholds="constant"), 4, 64),
    }
    for name, (network, count, side) in sized.items():
        inference(name, network.to(device), given, device)
        training(name, network, count, side, device)


def main():
    import bm3d  # here, as the GPU's benchmark does without

    clean = pictures("set12")["10.png"]
    given = with_noise(clean, 25)
    networks(given, "cpu")
    profile = bm3d.BM3DProfile()
    profile.num_threads = thread_count()
    restored, ours = timed(lambda: denoise(given, 25, device="cpu"))
    theirs, peer = timed(lambda: bm3d.bm3d(given[..., 0], 25, profile), 1)
    scores = psnr(clean, restored.clip(0, 255)), psnr(clean[..., 0], theirs.clip(0, 255))
    compare("denoise, Boats, 512², σ=25", ours, "bm3d", peer, "{:.2f} dB, {:.2f} dB".format(*scores))
