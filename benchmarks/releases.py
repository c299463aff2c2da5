"""`denoise` and `inpaint` beside release 0.1.1, each in a process of its own. It needs the repository's history."""

import os
import pickle
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import skimage.data

from benchmarks.common import compare, pictures, with_noise
from sparseloom.arrays.metrics import psnr

RELEASE, ROOT = "8512401", Path(__file__).parents[1]
AVX2 = {"NUMBA_CPU_NAME": "haswell", "NUMBA_CPU_FEATURES": "+avx,+avx2,+fma,+f16c,+bmi,+bmi2"}
WORKER = """
import pickle, sys, time, sparseloom
task, cases, repeats = pickle.load(sys.stdin.buffer)
function, times = getattr(sparseloom, task), []
function(*(each[:96, :96] for each in cases[0]), device="cpu")
for _ in range(repeats):
    started = time.perf_counter()
    results = [function(*case, device="cpu") for case in cases]
    times.append(time.perf_counter() - started)
pickle.dump((results, min(times)), sys.stdout.buffer)
"""


def timed_in(source, job, processor):
    environment = os.environ | processor | {"PYTHONPATH": str(source)}
    command = [sys.executable, "-c", WORKER]
    return pickle.loads(subprocess.check_output(command, input=pickle.dumps(job), env=environment))


def side_by_side(old, work, task, cleans, repeats, processor):
    if task == "denoise":
        cases = [(with_noise(clean, 25, seed),) for seed, clean in enumerate(cleans)]
    else:
        masks = [np.random.default_rng(0).random(clean.shape[:2]) < 0.5 for clean in cleans]
        cases = [(clean * known[..., None], known) for clean, known in zip(cleans, masks)]
    (ours, seconds), (theirs, before) = (
        timed_in(each, (task, cases, repeats), processor) for each in (ROOT / "src", old)
    )
    scores = (np.mean([psnr(a, b.clip(0, 255)) for a, b in zip(cleans, each)]) for each in (ours, theirs))
    compare(
        f"{task}, {work}{', AVX2' * bool(processor)}", seconds, "0.1.1", before, "{:.3f} dB, {:.3f} dB".format(*scores)
    )


def main():
    boats, retina = pictures("set12")["10.png"], skimage.data.retina().astype(np.float32)
    limited = [AVX2] if " avx512f " in Path("/proc/cpuinfo").read_text() else []
    with tempfile.TemporaryDirectory() as folder:
        archive = subprocess.check_output(["git", "-C", ROOT, "archive", RELEASE, "src"])
        subprocess.run(["tar", "-x", "-C", folder], input=archive, check=True)
        old = Path(folder) / "src"
        for processor in ({}, *limited):
            side_by_side(old, "grey, 512²", "denoise", [boats], 5, processor)
            side_by_side(old, "grey, 512²", "inpaint", [boats], 5, processor)
            side_by_side(old, "colour, 1411²", "denoise", [retina], 1, processor)
            side_by_side(old, "grey, 4096²", "denoise", [np.tile(boats, (8, 8, 1))], 1, processor)
        side_by_side(old, "CBSD68", "denoise", list(pictures("cbsd68").values()), 1, {})
