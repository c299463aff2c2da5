"""Store what a release leaves behind, and its manual's snippets:  store_sample.py RELEASE_CHECKOUT OUTPUT_FOLDER"""

import os
import re
import sqlite3
import subprocess
import sys
import tarfile
import tempfile
from contextlib import closing
from pathlib import Path

import numpy as np
from PIL import Image

PLACE = "/former/project"  # stands for wherever the sample was made
LEFT_OUT = r"\./(\.snakemake|results/(report|report\.html|scores\.csv|\.[^/]*))"  # large, or caches
CONFIG = """
device: cpu
data: {train: train, test: {tiny: test}}
dictionary: {n_patches: 200, n_atoms: 16, patch_size: 4, sparsity: 4, n_shards: 2, refine_passes: 2}
lista: {steps: 2, filters: 4, filter_size: 4, train_steps: 20, crop_size: 32, validate_every: 10}
inpaint: {methods: []}
evaluate: {methods: [split_merge, lista]}
"""
RESTORE = """
import numpy as np, pathlib, sparseloom
noisy = np.load("noisy.npy")
for model in pathlib.Path("results/by-name").glob("*/*.safetensors"):
    np.save(f"denoised-{model.stem}.npy", sparseloom.denoise(noisy, 25, model=model))
"""


def run_release(checkout, folder):
    random = np.random.default_rng(0)
    for name in ("train/a", "train/b", "train/c", "test/d"):
        blocks = np.kron(random.integers(30, 220, (4, 4)), np.ones((10, 10))).astype(np.uint8)
        (folder / name).parent.mkdir(exist_ok=True)
        Image.fromarray(blocks).save(folder / f"{name}.png")
    np.save(folder / "noisy.npy", (blocks + random.normal(0, 25, blocks.shape)).astype(np.float32))
    (folder / "config.yaml").write_text(CONFIG)
    for arguments in (["-m", "sparseloom", "run"], ["-c", RESTORE]):
        environment = os.environ | {"PYTHONPATH": str(checkout / "src")}
        subprocess.run([sys.executable, *arguments], cwd=folder, env=environment, check=True)


def forget_place(folder):
    for path in folder.glob("results/*/*/spec.json"):
        path.write_text(path.read_text().replace(str(folder), PLACE))
    with closing(sqlite3.connect(folder / "mlflow.db", isolation_level=None)) as database:
        for table, column in (("experiments", "artifact_location"), ("runs", "artifact_uri")):
            database.execute(f"UPDATE {table} SET {column} = REPLACE({column}, ?, ?)", (str(folder), PLACE))
        database.execute("VACUUM")


def packed(member):
    return None if re.fullmatch(LEFT_OUT, member.name) else member.replace(uid=0, gid=0, uname="", gname="", deep=False)


if __name__ == "__main__":
    checkout, output = (Path(argument).resolve() for argument in sys.argv[1:])
    pages = [checkout / "README.md", *sorted(checkout.glob("docs/*.md"))]
    blocks = (re.findall(r"```(?:python|yaml|sh)\n.*?```", page.read_text(), re.DOTALL) for page in pages)
    (output / "snippets.txt").write_text("".join(f"{block}\n" for found in blocks for block in found))
    with tempfile.TemporaryDirectory() as temporary, tarfile.open(output / "project.tar.xz", "w:xz") as archive:
        run_release(checkout, Path(temporary))
        forget_place(Path(temporary))
        archive.add(temporary, ".", filter=packed)
