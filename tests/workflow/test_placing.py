"""Each library's jobs are planned for the device that will run them."""

import json
import os
import re
from unittest import mock

import pytest
from support.cards import BROKEN_CUPY, two_cards
from support.project import DICTIONARY_ONLY, FASTEST

from sparseloom.core import devices
from sparseloom.core.errors import InputError
from sparseloom.pipeline.config.loading import load_settings
from sparseloom.pipeline.jobs import placing
from sparseloom.pipeline.jobs.execute import _take_device
from sparseloom.pipeline.jobs.job_set import Placement
from sparseloom.pipeline.jobs.plan import Plan


@pytest.fixture
def faults(fresh, tmp_path, monkeypatch):
    """On a machine with two cards: the (library, card) pairs that fail their self-test."""
    monkeypatch.chdir(fresh.configure(device="auto").folder)
    monkeypatch.setattr(devices, "verdicts", {})
    monkeypatch.setattr(devices, "warned", set())
    monkeypatch.setattr(devices, "missing_library", lambda library: None)
    monkeypatch.setattr(devices, "missing_for_triton", lambda: None)
    failing = {}
    monkeypatch.setattr(devices, "_run_self_test", lambda library, card: failing.get((library, card.uuid)))
    with mock.patch.dict(os.environ, two_cards(tmp_path), clear=True):
        yield failing


def execution(plan, rule):
    (job,) = (job for job in plan.jobs.values() if job.rule == rule)
    return job.execution


def test_each_library_gets_the_cards_that_pass_or_else_the_cpu(faults, caplog):
    faults |= {("torch", "GPU-a"): "old driver", ("torch", "GPU-b"): "old driver", ("cupy", "GPU-a"): "wrong"}
    plan = placing.for_this_machine(load_settings(), starts_jobs=True, forced=False)
    on_cpu = Plan(load_settings(), Placement(on_cpu=frozenset(devices.LIBRARIES)))
    assert execution(plan, "train_lista") | {"warned": ()} == execution(on_cpu, "train_lista")
    assert execution(plan, "merge").items() >= {"gpu": 1, "threads": 1, "cards": ["GPU-b"]}.items()
    assert plan.jobs.keys() == on_cpu.jobs.keys() and caplog.text.count("old driver") == caplog.text.count("wrong") == 1
    with pytest.raises(InputError, match=r"device is cuda, but .* old driver"):
        placing.for_this_machine(load_settings({"device": "cuda"}), starts_jobs=True, forced=False)


def test_only_the_libraries_of_jobs_that_will_start_are_tested(faults):
    def tested(starts_jobs=True, forced=False, **changes):
        devices.verdicts.clear()
        placing.for_this_machine(load_settings(changes), starts_jobs, forced)
        return {library for library, _ in devices.verdicts}

    assert tested(starts_jobs=False) == set() and tested(**FASTEST) == {"cupy"} and tested() == {"cupy", "torch"}
    for job in Plan(load_settings()).jobs.values():
        if job.rule != "learn_shards":  # which has parts, and no record
            job.folder.mkdir(parents=True)
            (job.folder / "record.json").touch()
    assert tested() == set() and tested(lista={"steps": 3}) == {"torch"} and tested(forced=True) == {"cupy", "torch"}


def test_a_job_that_finds_its_card_unsound_takes_the_cpus_threads(faults, monkeypatch):
    faults["cupy", "GPU-a"] = "wrong"
    needs = execution(placing.for_other_environment(load_settings()), "merge")
    os.environ["OMP_NUM_THREADS"] = "1"
    monkeypatch.setattr(os, "sched_getaffinity", lambda process: range(6), raising=False)
    _take_device(needs, mock.Mock())
    assert os.environ["OMP_NUM_THREADS"] == "6"


def test_a_cluster_job_that_was_granted_no_card_takes_none(faults):
    os.environ["SLURM_JOB_ID"] = "1"
    _take_device(execution(placing.for_cluster(load_settings()), "merge"), mock.Mock())
    assert devices.choose_device("auto") == "cpu"


def test_a_run_with_a_crashing_cupy_says_so_once_and_uses_all_threads(fresh, tmp_path):
    cupy, cause = BROKEN_CUPY["crash"]
    fresh.environment = two_cards(tmp_path, cupy)
    assert "Testing" not in fresh.configure(device="auto", **FASTEST).run("--dry-run")
    output = fresh.run("--cores", "2", "--until", "evaluate")
    assert output.count(cause) == 1 and fresh.record("evaluate")["hardware"].endswith("2 thread(s)")
    (spec,) = fresh.folder.glob("results/evaluate/*/spec.json")
    assert json.loads(spec.read_text())["execution"].items() >= {"device": "cpu", "gpu": 0}.items()


def test_snakemake_is_limited_to_the_cards_that_pass(fresh, tmp_path):
    passing = "import os; print('self-test passed', flush=True); os._exit(0)"
    fresh.environment = two_cards(tmp_path, passing)
    output = fresh.configure(device="auto", **DICTIONARY_ONLY).run("--until", "prepare_images")
    assert re.search(r"Provided resources:.*gpu\D+2", output)
    (spec,) = fresh.folder.glob("results/learn_shards/*/spec.json")
    assert json.loads(spec.read_text())["execution"].items() >= {"gpu": 1, "batches": ["0-4"]}.items()


def test_a_run_with_nothing_to_do_tests_no_card(finished, tmp_path):
    finished.environment = two_cards(tmp_path, BROKEN_CUPY["crash"][0])
    output = finished.configure(device="cuda").run()
    assert "Nothing to be done" in output and "Testing" not in output
    assert "crashed" in finished.run("--forceall", succeeds=False)
