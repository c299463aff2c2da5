import json
import os
import shutil
import subprocess
import sys
import tempfile
from contextlib import ExitStack

import pytest
from support.cards import two_cards
from support.project import wait_for
from support.samples import SHARED_DATA

from sparseloom.pipeline.jobs.records import read_curve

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
from sparseloom.pipeline.jobs.execute import claim_gpu
with ExitStack() as held:
    claim_gpu(held, os.environ['CUDA_VISIBLE_DEVICES'].split(','))
    print(os.environ["CUDA_VISIBLE_DEVICES"], flush=True)
    sys.stdin.read()
"""
# A dry run that prints what the Slurm plugin would submit for each job.
SUBMIT = """
import json, sys
from types import SimpleNamespace
from snakemake.cli import main
from snakemake.executors.dryrun import Executor as DryRun
from snakemake_executor_plugin_slurm import Executor, get_submit_command, set_gres_string
from sparseloom.pipeline.locations import workflow_root

def show(self, job):
    partition = Executor.get_partition_arg(SimpleNamespace(_partitions=None, _fallback_partition="usual"), job)
    params = dict.fromkeys(["run_uuid", "slurm_logfile", "comment_str", "account", "workdir"], "")
    print(json.dumps([job.name, get_submit_command(job, params | {"partition": partition}) + set_gres_string(job)]))

DryRun.printjob = show
sys.argv += ["--snakefile", str(workflow_root() / "Snakefile"), "--dry-run", "--executor", "slurm", "--jobs", "9"]
main()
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


def submissions(project, *flags):
    project.command = [sys.executable, "-c", SUBMIT]
    return dict(json.loads(line) for line in project.call(*flags).splitlines() if line.startswith('["'))


@pytest.mark.parametrize(("site", "usual"), [([], "usual"), (["slurm_partition='c' + 'pu'"], "cpu")])
def test_only_gpu_jobs_go_to_the_gpu_partition_and_ask_for_its_model(fresh, site, usual):
    site = [*site, "gpu_partition=cards", "gpu_model=a100", "gpu_qos=short"]
    commands = submissions(fresh.configure(device="cuda"), "--default-resources", *site)
    for rule in ("learn_shards", "merge", "train_lista", "evaluate"):
        assert all(flag in commands[rule] for flag in ("-p cards ", "--gpus=a100:1", "--qos=short"))
    for rule in ("prepare_images", "extract_patches", "draw_figures", "report"):
        assert f"-p {usual} " in commands[rule] and "gpu" not in commands[rule] and "qos" not in commands[rule]


def test_a_sites_profile_sets_the_cores(fresh):
    (fresh.folder / "site").mkdir()
    (fresh.folder / "site/config.yaml").write_text("cores: 13")
    assert "--cpus-per-task=13" in submissions(fresh, "--profile", "site")["merge"]


def test_each_gpu_job_gets_its_own_card_or_waits_even_inside_an_allocation(tmp_path):
    allocation = two_cards(tmp_path) | {"SLURM_JOB_ID": "7", "CUDA_VISIBLE_DEVICES": "0,1"}
    with ExitStack() as stack:

        def job():
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
            return stack.enter_context(subprocess.Popen([sys.executable, "-c", CLAIM], env=allocation, **pipes))

        first, second = job(), job()
        cards = [each.stdout.readline() for each in (first, second)]
        third = job()
        second.stdin.close()
        assert sorted(cards) == ["0\n", "1\n"] and third.stdout.readline() == cards[1]
