"""Peak memory and time a pixel of `sparseloom denoise`, on large files."""

import tempfile
from pathlib import Path

import numpy as np
import tifffile

from benchmarks.common import SPARSELOOM, pictures, timed_command, with_noise


def denoise_file(folder, planes, side):
    boats = pictures("set12")["10.png"][..., 0]
    clean = np.tile(boats, (side // 512, side // 512)) if side >= 512 else boats[:side, :side]
    pages = ((16 * with_noise(clean, 25, seed) + 2000).astype(np.uint16) for seed in range(planes))
    tifffile.imwrite(folder / "in.tif", pages, shape=(planes, side, side), dtype=np.uint16)
    return timed_command(*SPARSELOOM, "denoise", "in.tif", "-o", "out.tif", "--overwrite", cwd=folder)


def main():
    with tempfile.TemporaryDirectory() as name:
        start_up = min(denoise_file(Path(name), 1, 16)[0] for _ in range(2))
        print(f"start-up {start_up:.1f} s, left out below")
        for planes, side in ((1, 1024), (1, 8192), (20, 1024), (200, 1024)):
            seconds, megabytes = denoise_file(Path(name), planes, side)
            rate = (seconds - start_up) / (planes * side**2) * 1e6
            print(
                f"{planes} × {side}²: {seconds - start_up:.1f} s, {rate:.2f} s a megapixel, {megabytes:.0f} MB",
                flush=True,
            )
