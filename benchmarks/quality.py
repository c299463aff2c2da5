"""PSNR of the shipped models, through `denoise` and `inpaint`. Noise is not clipped; outputs are."""

import numpy as np

from benchmarks.common import pictures, with_noise
from sparseloom import denoise, estimate_noise, inpaint
from sparseloom.arrays.metrics import psnr
from sparseloom.pipeline.data.pictures import as_clean, normalise_contrast, with_channels


def score(label, images, restore):
    mean = np.mean([psnr(clean, restore(clean, seed).clip(0, 255)) for seed, clean in enumerate(images)])
    print(f"{label:<56} {mean:.3f} dB", flush=True)


def gaussian(sigma, told=True, model=None):
    return lambda clean, seed: denoise(with_noise(clean, sigma, seed), sigma if told else None, model=model)


def poisson(stabilised):
    def restore(clean, seed):
        given = with_noise(np.random.default_rng(seed).poisson(clean * 30 / 255) * (255 / 30), 8, seed + 99)
        return denoise(given, None if stabilised else estimate_noise(given).sigma)

    return restore


def half_missing(clean, seed):
    known = np.random.default_rng(seed).random(clean.shape[:2]) < 0.5
    return inpaint(clean * known[..., None], known)


def main():
    set12, bsd68, cbsd68 = (pictures(name).values() for name in ("set12", "bsd68", "cbsd68"))
    for sigma in (15, 25, 50):
        score(f"grey, Set12, σ={sigma}", set12, gaussian(sigma))
    score("grey, Set12, σ=25, estimated", set12, gaussian(25, told=False))
    score("grey, Set12, no noise added, estimated", set12, gaussian(0, told=False))
    score("grey, Set12, Poisson-Gaussian, default", set12, poisson(True))
    score("grey, Set12, Poisson-Gaussian, one fitted σ", set12, poisson(False))
    score("grey, BSD68, σ=25", bsd68, gaussian(25))
    score("colour, CBSD68, σ=25", cbsd68, gaussian(25, model="colour"))
    score("grey model on opponent colours, CBSD68, σ=25", cbsd68, gaussian(25, model="grey"))
    heide22 = [
        normalise_contrast(as_clean(with_channels(each.astype(np.uint8), 1))) for each in pictures("heide22").values()
    ]
    score("inpaint, heide22, half the pixels", heide22, half_missing)
    score("inpaint, Set12, half the pixels", set12, half_missing)
