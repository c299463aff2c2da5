"""A working folder in which real Snakemake runs a miniature of the workflow."""

import json
import os
import re
import shutil
import subprocess
import sys
import time
from pathlib import Path

import yaml
from PIL import Image

from support.samples import camera, cat

SPARSELOOM = [sys.executable, "-m", "sparseloom"]
MINIATURE = {
    "device": "cpu",
    "data": {"train": "train", "test": {"tiny": "test"}},
    "dictionary": {
        "n_patches": 2000,
        "n_atoms": 36,
        "sparsity": 4,
        "n_shards": 4,
        "local_atoms": 25,
        "refine_passes": 2,
    },
    "lista": {"steps": 2, "filters": 16, "train_steps": 20, "crop_size": 32, "validate_every": 10},
    "inpaint": {"methods": []},
    "evaluate": {"methods": ["split_merge", "lista"]},
}
DICTIONARY_ONLY = {"evaluate": {"methods": ["split_merge"]}}
FASTEST = {"evaluate": {"methods": ["dct"]}}


def wait_for(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.02)
    return result


class Project:
    def __init__(self, folder):
        self.folder, self.command, self.environment = Path(folder), SPARSELOOM, dict(os.environ)

    @classmethod
    def create(cls, folder, **sections):
        project = cls(folder)
        for name, picture in {
            "train/a": cat(64),
            "train/b": cat(128)[64:],
            "train/c": cat(128)[:64, 64:],
            "test/d": camera(48),
        }.items():
            (project.folder / name).parent.mkdir(parents=True, exist_ok=True)
            Image.fromarray(picture).save(project.folder / f"{name}.png")
        (project.folder / "config.yaml").write_text(yaml.safe_dump(MINIATURE))
        return project.configure(**sections)

    def copy(self, folder):
        return Project(shutil.copytree(self.folder, folder, symlinks=True))

    def configure(self, **sections):
        config = yaml.safe_load((self.folder / "config.yaml").read_bytes())
        for name, values in sections.items():
            config[name] = config.get(name, {}) | values if isinstance(values, dict) else values
        (self.folder / "config.yaml").write_text(yaml.safe_dump(config))
        return self

    def start(self, *arguments):
        options = {"cwd": self.folder, "env": self.environment, "text": True, "start_new_session": True}
        return subprocess.Popen(
            [*self.command, *arguments], stdout=subprocess.PIPE, stderr=subprocess.STDOUT, **options
        )

    def call(self, *arguments, succeeds=True):
        process = self.start(*arguments)
        output = process.communicate(timeout=400)[0]
        assert (process.returncode == 0) == succeeds, output
        return output

    def run(self, *flags, **options):
        return self.call("run", *flags, **options)

    def pending(self, *flags):
        """How many jobs of each rule a run would start."""
        return rules_in(self.run("--dry-run", *flags))

    def finished(self):
        """The time at which each record was written."""
        records = (path for path in self.folder.glob("results/*/*/[!.]*.json") if path.name != "spec.json")
        return {str(path.relative_to(self.folder)): path.stat().st_mtime_ns for path in records}

    def record(self, rule):
        (path,) = self.folder.glob(f"results/{rule}/*/record.json")
        return json.loads(path.read_text())

    def model(self, rule):
        (path,) = self.folder.glob(f"results/{rule}/*/model.safetensors")
        return path.read_bytes()

    def client(self, uri=None):
        from mlflow import MlflowClient

        return MlflowClient(uri or f"sqlite:///{self.folder / 'mlflow.db'}")

    def runs(self, uri=None):
        client = self.client(uri)
        return client.search_runs([client.get_experiment_by_name("sparseloom").experiment_id])


def rules_in(output):
    """How many jobs of each stage Snakemake announced."""
    rows = re.findall(r"^(\w+) +(\d+)$", output, re.MULTILINE)
    return {rule: int(count) for rule, count in rows if rule not in ("all", "total") and "link_" not in rule}
