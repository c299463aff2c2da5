import json
import os
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from support.samples import camera, noisy

from sparseloom import denoise
from sparseloom.core.errors import InputError
from sparseloom.pipeline.config.loading import load_settings
from sparseloom.pipeline.data.pictures import masks_of
from sparseloom.pipeline.jobs import sizing
from sparseloom.pipeline.jobs.plan import Plan


def test_a_folder_is_shared_between_jobs_and_bad_files_stop_no_other(fresh):
    (folder := fresh.folder / "mine").mkdir()
    pictures = {f"{number}.png": camera(20 + number) for number in (1, 2, 3)}
    for name, picture in pictures.items():
        Image.fromarray(picture).save(folder / name)
    (folder / "0.png").write_text("no")
    (folder / "c.nd2").write_text("a stand-in")
    os.mkfifo(folder / "pipe.tif")
    restore = {"input": "mine", "method": "dct", "sigma": 9, "files_per_job": 2}
    output = fresh.configure(data={"test": {}}, evaluate={"methods": []}, restore=restore).run(succeeds=False)
    (job,) = fresh.folder.glob("results/restore/*")
    assert all(word in (job / "job.log").read_text() for word in ("0.png", "c.nd2", "bfconvert", "pipe.tif"))
    assert "[2/2]" in (job / "files-2-4.log").read_text() and "Traceback" not in output
    (model,) = fresh.folder.glob("results/build_dct/*/model.safetensors")
    for name, picture in pictures.items():
        assert (np.array(Image.open(job / "images" / name)) == denoise(picture, 9, model=model)).all()
    assert not (job / "record.json").exists()
    assert (job / "job.log").read_text().count("sigma 9 as given; removed") == 3
    assert set(json.loads((job / "files-2-4.json").read_text())["accounts"]) == {"2.png", "3.png"}


def test_an_unreadable_format_fails_the_stage_until_it_is_moved_away(run_stages, fresh):
    sections = {"data": {"test": {}}, "evaluate": {"methods": []}, "restore": {"input": "test", "method": "dct"}}
    (fresh.folder / "test/c.czi").write_text("a stand-in")
    with pytest.raises(InputError, match=r"c\.czi"):
        run_stages(**sections)
    (done,) = fresh.folder.glob("results/restore/*/images/d.png")
    written = done.stat().st_ino
    (fresh.folder / "test/c.czi").unlink()
    assert Path(run_stages(**sections)["restored"], "images/d.png").stat().st_ino == written


def test_the_record_says_what_was_done_also_by_an_earlier_attempt(run_stages, fresh, caplog):
    caplog.set_level("INFO", "sparseloom")
    (folder := fresh.folder / "mine").mkdir()
    np.save(folder / "flat.npy", np.full((20, 20), 7, np.uint8))
    np.save(folder / "noisy.npy", given := np.rint(noisy(camera(64))).astype(np.int16))
    restore = {"input": "mine", "method": "dct", "dtype": "float32"}
    sections = {"data": {"test": {}}, "evaluate": {"methods": []}, "restore": restore}
    job = Path(run_stages(**sections)["restored"])
    record, out = json.loads((job / "record.json").read_text()), np.load(job / "images/noisy.npy")
    assert out.dtype == np.float32 and record["metrics"] == {"files": 2, "unchanged": 1}
    assert record["accounts"]["noisy.npy"]["figures"]["noise"][0]["removed"] == pytest.approx((out - given).std(), 0.01)
    assert "nothing removed" in caplog.text and "2 of 2 file(s) written, but 1 left unchanged" in caplog.text
    (job / "record.json").unlink()
    run_stages(**sections)
    assert json.loads((job / "record.json").read_text())["accounts"] == record["accounts"]
    assert caplog.text.count("[done earlier]") == 2


def test_batches_hold_every_file_once_and_about_equal_bytes(random):
    for count in (1, 7, 300, 20_000):
        sizes = random.integers(0, 2**24, count).tolist()
        batches = sizing.file_batches(sizes, None, False)
        assert [number for batch in batches for number in batch] == list(range(count))
        loads = [sum(sizes[number] for number in batch) for batch in batches]
        assert len(batches) <= sizing.MAX_FILE_JOBS + 1 and max(loads) - min(loads[:-1] or loads) <= 2**24
        assert max(loads) <= max(sum(sizes) / 100, 2**26)


def test_a_mask_of_defects_is_refused_before_any_job_unless_its_sense_is_said(fresh, monkeypatch):
    monkeypatch.chdir(fresh.folder)
    Image.fromarray(defect := np.eye(20, dtype=bool)).save("mask.png")
    fresh.configure(inpaint={"methods": ["lista"], "masks": "mask.png"})
    with pytest.raises(InputError, match=r"mask\.png.*95\.0%"):
        Plan(load_settings())
    fresh.configure(inpaint={"mask_marks": "missing"})
    masked = [job for job in Plan(load_settings()).jobs.values() if "masks" in job.files]
    assert len(masked) == 2 and all((masks_of(job)[0] == ~defect).all() for job in masked)
