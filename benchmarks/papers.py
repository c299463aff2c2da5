"""Run the `paper` preset, and print its figures beside the papers'."""

import subprocess
from contextlib import chdir
from pathlib import Path

from benchmarks.common import OUTPUT, SPARSELOOM
from sparseloom.pipeline.jobs.records import read_record
from sparseloom.pipeline.jobs.variant import stored_variants
from sparseloom.pipeline.reporting.scores import Test, image_scores, mean_scores

# Mukherjee and Seelamantula: (standard, split and merge). Table 2 is by image, at σ = 10, 15, 20, 25, 50.
TABLE_1 = {"percent": (94.27, 85.53), "error_db": (-21.18, -15.91), "seconds": (158.16, 5.95)}
TABLE_2 = {
    "Lena512.png": [(35.44, 35.40), (33.59, 33.58), (32.21, 32.22), (31.08, 31.10), (27.44, 27.50)],
    "boat.png": [(33.56, 33.46), (31.70, 31.62), (30.29, 30.24), (29.21, 29.20), (25.82, 25.85)],
    "house.png": [(35.61, 35.46), (33.75, 33.70), (32.50, 32.47), (31.32, 32.32), (27.27, 27.28)],
}
SIGMAS, METHODS = (10, 15, 20, 25, 50), ("standard", "split_merge")
# Sreter and Giryes, Table 2.
NETWORK = {"Lena512": 32.11, "house": 32.55, "peppers256": 30.65, "couple": 30.14, "fingerprint": 27.44, "boat": 30.3}
NETWORK |= {"hill": 30.23, "man": 30.29, "barbara": 28.91}
KSVD = dict(zip(NETWORK, (32.09, 32.7, 30.89, 30.05, 28.48, 30.37, 29.5, 29.67, 30.57)))


def show(stages):
    recovery, means = read_record(Path(stages["recovery"]))["metrics"], mean_scores(stages)
    scores = {(s.test.name, s.test.condition, s.method, s.image): s.values["psnr"] for s in image_scores(stages)}
    print("Split-and-merge, ours (paper): standard, split and merge")
    for measure, paper in TABLE_1.items():
        cells = [f"{recovery[f'{measure}/{method}']:.2f} ({value})" for method, value in zip(METHODS, paper)]
        print(f"Table 1, {measure}:", *cells, f"default fit {recovery[f'{measure}/default']:.2f}")
    for row, sigma in enumerate(SIGMAS):
        pairs = [(image, *pair) for image, rows in TABLE_2.items() for pair in zip(METHODS, rows[row])]
        print(
            f"Table 2, σ={sigma}:",
            *(f"{scores['acsc9', f'sigma{sigma}', m, image]:.2f} ({v:.2f})" for image, m, v in pairs),
        )
    for sigma in SIGMAS:
        print(
            f"Table 3 on BSD68, σ={sigma}:",
            *(f"{means[Test('denoise', 'bsd5', f'sigma{sigma}')][m]['psnr']:.2f}" for m in METHODS),
        )
    for method in (*METHODS, "lista"):
        print(method, read_record(Path(stages[f"model/{method}"]))["metrics"])
    for method, paper in (("lista", NETWORK), ("ksvd", KSVD)):
        cells = (f"{n} {scores['acsc9', 'sigma20', method, f'{n}.png']:.2f} ({v})" for n, v in paper.items())
        print(f"Learned CSC, Table 2, {method}:", *cells)
    print(
        "Tables 1 and 2, means (paper 30.29 dB, 0.81 s; K-SVD 30.48, 4.21):", means[Test("denoise", "acsc9", "sigma20")]
    )
    print("Tables 3 and 4, means (paper 29.58 dB, 0.6 s):", means[Test("inpaint", "heide22", "missing50")])


def main():
    (folder := OUTPUT / "paper").mkdir(parents=True, exist_ok=True)
    subprocess.run([*SPARSELOOM, "run", "--preset", "paper"], cwd=folder, check=True, capture_output=True)
    with chdir(folder):
        show(stored_variants()[-1].stages)
