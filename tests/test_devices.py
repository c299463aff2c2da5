"""Choosing a device, the self-test, and `sparseloom check`."""

import logging
import os
import re
import subprocess
import sys
import sysconfig
from importlib.metadata import version
from types import SimpleNamespace
from unittest import mock

import pytest
import torch
from support.cards import BROKEN_CUPY, two_cards

from sparseloom import cli
from sparseloom.cli import diagnosis as check
from sparseloom.cli import selftest
from sparseloom.core import devices
from sparseloom.core.errors import InputError
from sparseloom.lista import network
from sparseloom.lista.executors import portable as execute_portable


@pytest.fixture(autouse=True)
def new_process(monkeypatch):
    monkeypatch.setattr(devices, "verdicts", {})
    monkeypatch.setattr(devices, "warned", set())


@pytest.fixture
def machine(tmp_path):
    with mock.patch.dict(os.environ, two_cards(tmp_path), clear=True):
        yield tmp_path / "machine"


@pytest.fixture
def self_tests(machine, monkeypatch):
    """Stands in for the process that tests a card."""
    monkeypatch.setattr(devices, "missing_library", lambda library: None)
    monkeypatch.setattr(devices, "_run_self_test", run := mock.Mock(return_value=None))
    return run


def choose_anew(library="cupy"):
    devices.verdicts.clear()
    return devices.choose_device("auto", library)


@pytest.mark.parametrize(
    ("allowed", "uuids"),
    [("1,0", ["GPU-b", "GPU-a"]), ("GPU-b", ["GPU-b"]), ("MIG-c", ["MIG-c"]), ("", []), ("-1", []), ("NoDevFiles", [])],
)
def test_cuda_visible_devices_limits_the_cards(machine, allowed, uuids):
    os.environ["CUDA_VISIBLE_DEVICES"] = allowed
    assert [card.uuid for card in devices.visible_gpus()] == uuids


USE_TWICE = """
import sys, numpy, sparseloom
from sparseloom.core.devices import choose_device
assert choose_device("auto") == choose_device("auto") == "cpu" and not sys.modules.get("cupy")
choose_device("cuda")
"""


@pytest.mark.parametrize(("cupy", "cause"), BROKEN_CUPY.values(), ids=BROKEN_CUPY)
def test_auto_names_the_cause_once_and_cuda_stops(tmp_path, cupy, cause):
    done = subprocess.run(
        [sys.executable, "-c", USE_TWICE], env=two_cards(tmp_path, cupy), capture_output=True, text=True, cwd=tmp_path
    )
    warning, error = (line for line in done.stderr.splitlines() if cause in line)
    assert warning.startswith("Using the CPU for dictionaries") and "InputError: device is cuda, but" in error
    assert not done.stdout and not list(tmp_path.glob("machine/cache/*/*/*"))


def test_a_self_test_that_hangs_has_failed(tmp_path, monkeypatch):
    monkeypatch.setattr(devices, "SELF_TEST_SECONDS", 0.01)
    assert "did not end" in devices._run_self_test("cupy", devices.Card("", "Card", "GPU-a", ""))


def test_a_pass_is_remembered_until_anything_changes(self_tests, machine, monkeypatch):
    monkeypatch.setattr(devices, "_PACKAGE", machine)
    monkeypatch.syspath_prepend(machine)
    tool = machine / "nvidia-smi"
    changes = [
        lambda: None,
        lambda: os.environ.update(CUDA_VISIBLE_DEVICES="1"),
        lambda: (tool.write_text(tool.read_text().replace("580.1", "590.1")), devices._listing.cache_clear()),
        lambda: (machine / "nvidia_cublas-99.0.dist-info").mkdir(),
        lambda: (machine / "sparseloom-99.0.dist-info").mkdir(),
        lambda: (machine / "kernel.cu").write_text("edited"),
    ]
    for count, change in enumerate(changes, 1):
        change()
        assert choose_anew() == choose_anew() == "cuda" and self_tests.call_count == count
    assert choose_anew("torch") == "cuda" and self_tests.call_count == len(changes) + 1


def test_a_failure_is_not_remembered_and_cancels_a_pass(self_tests):
    assert choose_anew() == "cuda"
    self_tests.return_value = "wrong"
    assert devices.self_test("cupy", devices.visible_gpus()[0], again=True).endswith("wrong") and choose_anew() == "cpu"
    with pytest.raises(InputError, match="the Card failed the self-test for dictionaries: wrong"):
        devices.choose_device("cuda")
    self_tests.return_value = None
    assert choose_anew() == "cuda"


def test_without_a_cache_each_process_tests_once(self_tests, machine):
    (machine / "cache").write_text("a file, not a folder")
    assert choose_anew() == devices.choose_device("cuda") == choose_anew() == "cuda" and self_tests.call_count == 2


@pytest.mark.cupy
def test_cupy_passes_the_self_test_with_room_to_spare():
    assert all(difference < limit / 4 for _, difference, limit in selftest.compare_dictionaries("cuda"))
    assert devices.self_test("cupy", devices.visible_gpus()[0], again=True) is None


@pytest.mark.cupy
@pytest.mark.parametrize(("ndim", "cause"), [(2, "coding differs"), (3, "learning differs")])
def test_a_card_that_corrupts_its_input_fails_the_self_test(monkeypatch, ndim, cause):
    def corrupted(array, device):
        wrong = device == "cuda" and array.ndim == ndim
        return devices.to_device(array + array[..., ::-1] / 20 if wrong else array, device)

    monkeypatch.setattr(selftest, "to_device", corrupted)
    assert cause in selftest.failure("cupy")


@pytest.mark.cupy
def test_check_times_a_card_that_passes(brief_check, monkeypatch, capsys):
    monkeypatch.setattr(check, "LIBRARIES", {"cupy": "dictionaries"})
    assert cli.main(["check"]) == 0
    report = capsys.readouterr().out
    assert "card 0, dictionaries: passed" in report
    assert re.findall(r"cuda: ([\w ]+), .* ms", report) == ["coding", "learning pass"]


def use_executor(monkeypatch, unroll):
    """For float32; the reference is in float64."""
    choices = {torch.float32: unroll, torch.float64: execute_portable.unroll}
    monkeypatch.setattr(network, "choose_executor", lambda image: choices[image.dtype])


@pytest.mark.skipif(not os.environ.get("TRITON_INTERPRET"), reason="the kernels run on the GPU here")
def test_the_triton_kernels_pass_the_self_test_with_room_to_spare(monkeypatch):
    use_executor(monkeypatch, pytest.importorskip("sparseloom.lista.executors.triton").unroll)
    assert all(0 < difference < limit / 4 for _, difference, limit in selftest.compare_network("cpu"))


@pytest.mark.gpu
def test_the_network_passes_the_self_test_on_the_card():
    assert devices.self_test("torch", devices.visible_gpus()[0], again=True) is None


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda out: 1.05 * out, "the network's output differs"),
        (lambda out: out * torch.nan, "the network's output differs from the CPU's by nan"),
        (lambda out: 1.25 * out - 0.25 * out.detach(), "gradient differs"),
        (lambda out: out[99], "IndexError"),
    ],
)
def test_a_wrong_network_fails_the_self_test(monkeypatch, spoil, cause):
    use_executor(monkeypatch, lambda *problem: spoil(execute_portable.unroll(*problem)))
    assert cause in selftest.failure("torch", "cpu")


@pytest.mark.parametrize("missing", ["C compiler", "Python.h"])
def test_without_build_tools_the_portable_executor_runs_and_says_so_once(tmp_path, monkeypatch, caplog, missing):
    pytest.importorskip("triton")
    monkeypatch.setenv("CC", "no-such-compiler" if missing == "C compiler" else sys.executable)
    monkeypatch.setattr(sysconfig, "get_path", lambda *_: str(tmp_path))
    for name in ("CPATH", "C_INCLUDE_PATH"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setattr(network, "triton_obstacle", network.triton_obstacle.__wrapped__)
    image = SimpleNamespace(dtype=torch.float32, device=torch.device("cuda"), is_cuda=True)
    assert network.choose_executor(image) is network.choose_executor(image) is execute_portable.unroll
    (record,) = caplog.records
    assert record.levelno == logging.WARNING and missing in record.message and "portable" in record.message
    monkeypatch.setenv("CC", sys.executable)
    (tmp_path / "Python.h").touch()
    assert devices.missing_for_triton() is None


@pytest.fixture
def brief_check(monkeypatch):
    for name, value in {"SIGNALS": 300, "SIDE": 16, "CROP_SIDE": 16, "REPEATS": 1}.items():
        monkeypatch.setattr(check, name, value)


def test_check_times_the_cpu_and_says_that_no_card_was_tested(brief_check, monkeypatch, capsys):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    assert cli.main(["check"]) == 0
    report = capsys.readouterr().out
    assert f"numpy {version('numpy')}" in report and "not run: no NVIDIA GPU is visible" in report
    assert re.findall(r"cpu: ([\w ]+), .* ms", report) == ["coding", "learning pass", "network", "network gradient"]


def test_check_fails_with_a_card_that_fails(brief_check, self_tests, capsys):
    self_tests.return_value = "wrong"
    assert cli.main(["check"]) == 1
    report = capsys.readouterr().out
    assert "card 1: Card, driver 580.1" in report and report.count("FAILED") == 4 and "cuda:" not in report


def test_version(capsys):
    with pytest.raises(SystemExit, match="0"):
        cli.main(["--version"])
    assert capsys.readouterr().out.startswith(f"sparseloom {version('sparseloom')}")


def test_without_a_home_the_gpus_compilers_get_a_folder(monkeypatch, tmp_path):
    monkeypatch.setattr(os, "environ", {"HOME": str(tmp_path / "absent"), "TRITON_HOME": "mine"})
    monkeypatch.setattr(devices, "missing_library", lambda library: None)
    monkeypatch.setattr(devices, "_run_self_test", lambda library, card: "stopped")
    devices.self_test("cupy", devices.Card("0", "Card", "GPU-a", "1"))
    assert os.access(os.environ["CUPY_CACHE_DIR"], os.W_OK) and os.environ["TRITON_HOME"] == "mine"
