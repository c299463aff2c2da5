"""Stacks with their neighbours, plane by plane, and by BM4D, which is told σ.

SPARSELOOM_STACKS names a folder of clean 8-bit TIFF stacks. Without it, synthetic ones stand in.
"""

import os
from functools import partial
from pathlib import Path

import bm4d
import numpy as np
import tifffile
from support import stacks

from benchmarks.common import compare, pictures, timed, with_noise
from sparseloom import denoise
from sparseloom.arrays.metrics import psnr
from sparseloom.core.threads import thread_count

PHOTONS = 30  # at white


def clean_stacks():
    if folder := os.environ.get("SPARSELOOM_STACKS"):
        return {path.stem: tifffile.imread(path).astype(np.float32) for path in sorted(Path(folder).glob("*.tif"))}
    return {"film": stacks.film(24, 128, (0.6, -1.1)), "volume": stacks.volume(24, 128)}


def scores(clean, given):
    found = (denoise(given, axes="ZYX", device="cpu", neighbours=each) for each in (True, False))
    return [psnr(clean, each.clip(0, 255)) for each in found]


def show(label, rows):
    together, alone = np.transpose(rows)
    print(
        f"{label:<24} {together.mean():.2f} dB {together.round(2)}, plane by plane {alone.mean():.2f} {alone.round(2)}"
    )


def main():
    cleans, profile = clean_stacks(), bm4d.BM4DProfile()
    profile.num_threads = thread_count()
    for name, clean in cleans.items():
        given = with_noise(clean, 25)
        restored, ours = timed(partial(denoise, given, axes="ZYX", device="cpu"))
        theirs, peer = timed(partial(bm4d.bm4d, given, 25, profile), 1, warm=False)
        both = (psnr(clean, each.clip(0, 255)) for each in (restored, theirs))
        compare(f"{name}, σ=25", ours, "bm4d", peer, "{:.2f} dB, {:.2f} dB".format(*both))
    for sigma in (10, 25, 50):
        show(f"σ={sigma}", [scores(clean, with_noise(clean, sigma)) for clean in cleans.values()])
    photon, random = 255 / PHOTONS, np.random.default_rng(0)
    show(
        f"{PHOTONS} photons",
        [scores(clean, random.poisson(clean.clip(0) / photon) * photon) for clean in cleans.values()],
    )
    photographs = np.stack([each[:256, :256, 0] for each in pictures("set12").values()])
    show("12 unrelated photographs", [scores(photographs, with_noise(photographs, 25))])
