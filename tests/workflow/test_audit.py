from pathlib import Path

import pytest

from sparseloom.core.errors import InputError
from sparseloom.core.files import write_bytes
from sparseloom.pipeline.config.loading import load_settings
from sparseloom.pipeline.jobs import restarting
from sparseloom.pipeline.jobs.audit import Audit
from sparseloom.pipeline.jobs.execute import execute
from sparseloom.pipeline.jobs.ownership import written_in
from sparseloom.pipeline.jobs.plan import Plan
from sparseloom.pipeline.jobs.records import read_curve, read_record
from sparseloom.pipeline.stages import build_dct


@pytest.fixture
def plan(finished, monkeypatch):
    monkeypatch.chdir(finished.folder)
    return Plan(load_settings())


def test_one_changed_bit_in_any_result_is_found_but_no_change_of_time(plan):
    bookkeeping = (".*", "*.log", "spec.json", "checkpoint.*", "state*")
    files = [path for path in Path("results").glob("*/*/*") if str(path.parent) in plan.jobs and path.is_file()]
    results = [path for path in files if not any(map(path.match, bookkeeping))]
    assert len(results) > 25
    for path in results:
        content = path.read_bytes()
        path.write_bytes(content[:-1] + bytes([content[-1] ^ 1]))
        assert list(Audit(plan.jobs).faults.values()) == [[path]]
        path.write_bytes(content)
    for path in set(files) - set(results):
        if path.suffix == ".safetensors":
            path.unlink()
    assert not Audit(plan.jobs).void


@pytest.mark.parametrize(
    ("lost", "expected"),
    [
        ("extract_patches/*/shard-00001.npy", {"extract_patches"}),
        ("train_lista/*/record.json", {"train_lista", "evaluate", "draw_figures", "report"}),
        ("draw_figures/*/.record.files", {"draw_figures", "report"}),
    ],
)
def test_a_loss_voids_what_follows_unless_it_is_a_cache(plan, lost, expected):
    next(Path("results").glob(lost)).unlink()
    assert {record.parts[1] for record in Audit(plan.jobs).void} == expected


def test_forcing_reaches_other_runs_and_spares_files_until_their_job_starts(plan):
    stages = plan.variants[0].stages
    merged = Path(stages["model/split_merge"])
    (merged / "mine.txt").write_text("mine")
    curve, (shards,) = read_curve(merged), Path("results/learn_shards").iterdir()
    restarting.mark({merged})
    assert restarting.is_marked(Path(plan.report)) and not restarting.is_marked(shards)
    assert Path(stages["model/lista"], "record.json") in Audit(plan.jobs).void and read_curve(merged) == curve
    execute(merged / "record.json")
    assert read_curve(merged)[0]["time"] > curve[-1]["time"] and (merged / "mine.txt").exists()
    assert merged / "record.json" not in Audit(plan.jobs).void


def test_a_job_owns_what_it_writes_and_not_what_a_user_adds_meanwhile(fresh, monkeypatch):
    def run(job):
        write_bytes(job.folder / "plots/new.pdf", b"ours")
        (job.folder / "draft").write_text("mine")
        (job.folder / "draft").rename(job.folder / "notes.txt")
        return {}

    monkeypatch.chdir(fresh.folder)
    monkeypatch.setattr(build_dct, "run", run)
    (plan := Plan(load_settings({"evaluate": {"methods": ["dct"]}}))).freeze()
    execute((folder := Path(plan.variants[0].stages["model/dct"])) / "record.json")
    assert folder / "plots/new.pdf" in written_in(folder) and folder / "notes.txt" not in written_in(folder)


@pytest.mark.parametrize(("name", "read"), [("record.json", read_record), ("metrics.jsonl", read_curve)])
def test_readers_name_a_damaged_file(tmp_path, name, read):
    for content in (b"{", b"7", b"\xff"):
        (tmp_path / name).write_bytes(content)
        with pytest.raises(InputError, match=f"{name} is damaged"):
            read(tmp_path)
