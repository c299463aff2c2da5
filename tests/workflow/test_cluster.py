import os
import re
import shutil
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path

import pytest
from support.project import wait_for
from support.samples import SHARED_DATA

from sparseloom.pipeline.records import read_curve

LOCAL_SLURM = SHARED_DATA.parent / "tools/local-slurm.sh"
POLLING = [
    "--slurm-status-command",
    "squeue",
    "--slurm-init-seconds-before-status-checks",
    "1",
    "--seconds-between-status-checks",
    "1",
]
CLAIM = """
import os, sys
from contextlib import ExitStack
from sparseloom.pipeline.execute import claim_gpu
with ExitStack() as held:
    claim_gpu(held)
    print(os.environ["CUDA_VISIBLE_DEVICES"], flush=True)
    sys.stdin.read()
"""


@pytest.fixture
def slurm():
    """A command prefix that reaches a real one-node Slurm."""
    if not (LOCAL_SLURM.exists() and shutil.which("slurmctld") and os.geteuid() == 0):
        pytest.skip("needs root, Debian's Slurm packages and local-slurm.sh")
    with tempfile.TemporaryDirectory() as folder:  # short, as it holds a socket
        script = ["env", f"SLURM_TEST_DIR={folder}", "CPUS=4", "bash", str(LOCAL_SLURM)]
        subprocess.run([*script, "start"], check=True)
        yield [*script, "exec"]
        subprocess.run([*script, "stop"], check=True)


def test_slurm_gives_the_local_dictionary_and_a_stopped_training_job_resumes(slurm, fresh, reference):
    fresh.configure(lista={"train_steps": 1500, "validate_every": 100}, evaluate={"test": []})
    fresh.command = [*slurm, *fresh.command]
    process = fresh.start("run", "--profile", "profiles/slurm", *POLLING)
    wait_for(lambda: list(fresh.folder.glob("results/variants/*.json")) or process.poll() is not None)
    (fresh.folder / "config.yaml").write_text("cluster jobs must not read this")
    (curve,) = wait_for(lambda: list(fresh.folder.glob("results/train_lista/*/metrics.jsonl")) or process.poll(), 300)
    before = read_curve(curve.parent)
    # What Slurm does at a time limit, which cannot be set below a minute.
    subprocess.run([*slurm, "scancel", "--signal=KILL", "--full", "--state=RUNNING", "--partition=main"], check=True)
    output = process.communicate(timeout=300)[0]
    assert process.returncode == 0 and "Trying to restart job" in output, output
    assert fresh.model("merge") == reference.model("merge")
    after = read_curve(curve.parent)
    assert after[: len(before)] == before and [point["step"] for point in after] == list(range(100, 1501, 100))


def test_a_submit_host_needs_no_gpu_to_ask_for_them(fresh):
    output = fresh.configure(device="cuda").run(
        "--profile", "profiles/slurm", "--dry-run", "--printshellcmds", "--verbose"
    )
    assert "learn_shards" in output and "device is cuda, but" not in output


@pytest.fixture
def two_cards(tmp_path):
    """An environment in which `nvidia-smi` lists two GPUs."""
    (tool := tmp_path / "nvidia-smi").write_text("#!/bin/sh\necho 'GPU-a, Card'\necho 'GPU-b, Card'\n")
    tool.chmod(0o755)
    kept = {name: value for name, value in os.environ.items() if name != "CUDA_VISIBLE_DEVICES"}
    return kept | {"PATH": f"{tmp_path}:{os.environ['PATH']}", "TMPDIR": str(tmp_path)}


def test_each_gpu_job_gets_its_own_card_or_waits(two_cards):
    with ExitStack() as stack:

        def job():
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
            return stack.enter_context(subprocess.Popen([sys.executable, "-c", CLAIM], env=two_cards, **pipes))

        first, second = job(), job()
        cards = [each.stdout.readline() for each in (first, second)]
        third = job()
        second.stdin.close()
        assert sorted(cards) == ["GPU-a\n", "GPU-b\n"] and third.stdout.readline() == cards[1]


def test_snakemake_is_limited_to_the_cards_there_are(fresh, two_cards):
    fresh.environment = two_cards
    output = fresh.configure(device="auto").run("--until", "learn_shards")
    assert re.search(r"Provided resources:.*gpu\D+2", output)
    (spec,) = fresh.folder.glob("results/learn_shards/*/spec.json")
    assert '"gpu": 1' in Path(spec).read_text() and (spec.parent / "shards-0-4.json").exists()
