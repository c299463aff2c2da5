import json
import os
import shlex
import signal
import subprocess

import pytest
from PIL import Image
from support.project import DICTIONARY_ONLY, wait_for
from support.samples import cat

from sparseloom.core.errors import InputError
from sparseloom.pipeline.jobs import fingerprint
from sparseloom.pipeline.jobs.job import Code

STAGES = [
    "prepare_images",
    "extract_patches",
    "learn_shards",
    "merge",
    "train_lista",
    "evaluate",
    "draw_figures",
    "report",
]


def in_progress(project, stage):
    """Whether a job of the stage has begun and not finished."""
    locks = project.folder.glob(f"results/{stage}/*/.*.lock")
    return any(not lock.with_name(f"{lock.stem[1:]}.json").exists() for lock in locks)


def test_a_kill_in_each_stage_loses_no_finished_work(fresh, reference):
    done = {}
    for stage in STAGES:
        process = fresh.start("run", "--cores", "1", *(["--nolock"] if stage != STAGES[0] else []))
        wait_for(lambda: in_progress(fresh, stage) or process.poll() is not None)  # noqa: B023
        os.killpg(process.pid, signal.SIGKILL)
        process.communicate()
        assert done.items() <= fresh.finished().items()
        done = fresh.finished()
        assert all(json.loads((fresh.folder / name).read_text()) for name in done)
    assert "--unlock" in fresh.run(succeeds=False)
    fresh.run("--unlock")
    fresh.run()
    assert done.items() <= fresh.finished().items() and not list(fresh.folder.glob("results/*/*/.partial*"))
    assert all(fresh.model(rule) == reference.model(rule) for rule in ("merge", "train_lista"))
    assert [run.info.status for run in fresh.runs()] == ["FINISHED"]


def test_a_full_disk_leaves_nothing_partial(fresh, reference):
    if subprocess.run(["unshare", "-rm", "mount", "-t", "tmpfs", "none", str(fresh.folder)]).returncode:
        pytest.skip("cannot mount a small file system here")
    run = shlex.join([*fresh.configure(**DICTIONARY_ONLY).command, "run"])
    script = f"""
        mkdir results && mount -t tmpfs -o size=400k none results
        {run} > full.txt 2>&1 && exit 1
        cp -a results when-full && mount -o remount,size=50m results
        {run} > rest.txt 2>&1 && cp -a results at-end
    """
    subprocess.run(["unshare", "-rm", "sh", "-c", script], cwd=fresh.folder, check=True)
    failure = (fresh.folder / "full.txt").read_text()
    assert "No space left" in failure and "Traceback" not in failure
    assert [path.parts[-3] for path in fresh.folder.glob("when-full/*/*/record.json")] == ["prepare_images"]
    assert not list(fresh.folder.glob("when-full/**/.partial*"))
    assert "prepare_images" not in (fresh.folder / "rest.txt").read_text()
    assert next(fresh.folder.glob("at-end/merge/*/model.safetensors")).read_bytes() == reference.model("merge")


def test_a_config_edit_and_a_second_run_do_not_disturb_the_first(fresh, reference):
    first = fresh.configure(**DICTIONARY_ONLY).start("run")
    wait_for(lambda: list(fresh.folder.glob("results/variants/*.json")))
    first.send_signal(signal.SIGSTOP)
    assert "cannot be locked" in fresh.run(succeeds=False)
    assert "a run is going on" in fresh.call("clean", "--delete", succeeds=False)
    fresh.configure(dictionary={"sparsity": 2})
    (in_the_way := fresh.folder / "results/scores.csv").write_text("mine")
    first.send_signal(signal.SIGCONT)
    assert first.communicate()[0] and first.returncode == 0
    (run,) = fresh.runs()
    assert fresh.model("merge") == reference.model("merge") and run.data.params["dictionary.sparsity"] == "4"
    assert "merge" in fresh.pending() and in_the_way.read_text() == "mine"


def test_an_image_edited_in_mid_run_is_not_used_under_the_old_key(fresh):
    process = fresh.configure(**DICTIONARY_ONLY).start("run")
    wait_for(lambda: list(fresh.folder.glob("results/variants/*.json")))
    Image.fromarray(cat(40)).save(fresh.folder / "test/d.png")
    assert "d.png changed after this run started" in process.communicate()[0]
    assert process.returncode and not list(fresh.folder.glob("results/evaluate/*/record.json"))


def test_code_edited_in_mid_run_is_noticed(tmp_path, monkeypatch):
    monkeypatch.setattr(fingerprint, "PACKAGE", tmp_path)
    (source := tmp_path / "stage.py").write_text("x = 1\n")
    code = Code.of("stage")
    source.write_text("x = 1  # one\n")
    code.check()
    source.write_text("x = 2\n")
    with pytest.raises(InputError, match="changed after this run started"):
        code.check()
