"""Real noise under the defaults, scored against averages of many exposures."""

from collections import defaultdict

import numpy as np

from sparseloom import denoise
from sparseloom.arrays.metrics import psnr
from sparseloom.io.images import read_planes
from sparseloom.pipeline.data.datasets import fetch

TUNED_ON = ("Canon80D", "Sony")


def scores(name):
    """By file: the noisy and the restored picture's PSNR, and the change of its mean."""
    halves = fetch(f"{name}/noisy"), fetch(f"{name}/averaged")
    for file in halves[0]:
        noisy, truth = (next(read_planes(half[file])) for half in halves)
        restored = denoise(noisy, axes="YXS")
        yield file, (psnr(truth, noisy), psnr(truth, restored), abs(restored.mean() / noisy.mean() - 1))


def show(label, rows):
    noisy, restored, shifts = np.transpose(rows)
    print(
        f"{label:<28} {len(rows):3} pictures: {noisy.mean():.2f} to {restored.mean():.3f} dB, "
        f"{(restored < noisy).sum()} harmed, least gain {(restored - noisy).min():.2f} dB, "
        f"means within {100 * shifts.max():.2f}%",
        flush=True,
    )


def main():
    show("confocal", [row for _, row in scores("confocal")])
    groups = defaultdict(list)
    for file, row in scores("polyu"):
        for group in ("polyu", "  cameras tuned on" if file.startswith(TUNED_ON) else "  the other cameras"):
            groups[group].append(row)
    for label, rows in groups.items():
        show(label, rows)
