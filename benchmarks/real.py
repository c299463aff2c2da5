"""Real noise under the defaults, scored against averages of many exposures."""

from collections import defaultdict

import numpy as np
from PIL import Image
from skimage.data import hubble_deep_field

from benchmarks.common import OUTPUT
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


def draw():
    """The README's picture: a crop before and after, with its shadows brightened alike."""
    given = hubble_deep_field()
    before, after = (each[540:670, 640:840] for each in (given, denoise(given)))
    pair = np.hstack([before, np.full((130, 3, 3), 255), after])
    shown = (255 * (pair / 150).clip(0, 1) ** 0.65).astype(np.uint8).repeat(2, axis=0).repeat(2, axis=1)
    OUTPUT.mkdir(parents=True, exist_ok=True)
    Image.fromarray(shown).save(OUTPUT / "result.jpg", quality=92, subsampling=0)


def main():
    draw()
    show("confocal", [row for _, row in scores("confocal")])
    groups = defaultdict(list)
    for file, row in scores("polyu"):
        for group in ("polyu", "  cameras tuned on" if file.startswith(TUNED_ON) else "  the other cameras"):
            groups[group].append(row)
    for label, rows in groups.items():
        show(label, rows)
