"""What `make` would install on each kind of machine."""

import os
import re
import shutil
import subprocess
import tomllib

import pytest
from packaging.requirements import Requirement
from support.samples import REPOSITORY

NVIDIA_SMI = """#!/bin/sh
case "$1" in
  "") echo "| NVIDIA-SMI 580.65.06   Driver Version: 580.65.06   CUDA Version: {driver}   |" ;;
  --query-gpu=compute_cap) printf '%s\\n' {cards} ;;
esac
"""
NO_DRIVER = "#!/bin/sh\necho 'NVIDIA-SMI has failed'; exit 9"


@pytest.fixture
def make(tmp_path):
    for name in ("Makefile", "pyproject.toml"):
        shutil.copy(REPOSITORY / name, tmp_path)
    for name in ("envs", "tests"):
        (tmp_path / name).symlink_to(REPOSITORY / name)
    (tmp_path / ".venv").mkdir()

    def commands(*arguments, driver=None, cards="", installed=None):
        (tool := tmp_path / "nvidia-smi").write_text(
            NVIDIA_SMI.format(driver=driver, cards=cards) if driver else NO_DRIVER
        )
        tool.chmod(0o755)
        if installed:
            (tmp_path / f".venv/{installed}-run.installed").touch()
        options = {"cwd": tmp_path, "env": {"PATH": f"{tmp_path}:{os.environ['PATH']}"}, "text": True}
        return subprocess.check_output(["make", "--dry-run", *arguments], **options)

    return commands


def installation(commands):
    """The constraints besides the common ones, and the extras."""
    return re.search(r'constraints-(\w+)\.txt --editable "\.(.*)"', commands).groups()


@pytest.mark.parametrize(
    ("driver", "cards", "expected"),
    [
        ("12.2", "8.0", "cuda12"),
        ("13.0", "9.0", "cuda13"),
        ("13.0", "7.5 10.0 12.0", "cuda13"),
        ("14.1", "12.0", "cuda13"),
        ("13.0", "7.0", "cuda12"),
        ("13.0", "8.6 6.1", "cuda12"),
    ],
)
def test_the_set_fits_the_driver_and_every_card(make, driver, cards, expected):
    assert installation(make("run", driver=driver, cards=cards)) == (expected, f"[{expected}]")
    assert installation(make("test", driver=driver, cards=cards)) == (expected, f"[{expected},test]")


@pytest.mark.parametrize("driver", [None, "11.8"])
def test_without_a_usable_driver_cupy_stays_out_of_site_packages(make, driver):
    assert installation(make("run", driver=driver, cards="7.0")) == ("cuda13", "")
    assert installation(commands := make("test", driver=driver, cards="7.0")) == ("cuda13", "[nvrtc,test]")
    assert "--no-deps --target .venv/cupy-on-cpu" in commands


@pytest.mark.parametrize(
    ("installed", "driver", "arguments", "expected", "removes"),
    [
        ("cuda12", None, [], "cuda12", False),
        ("cuda13", None, [], "cuda13", False),
        ("cuda12", "13.0", [], "cuda12", False),
        ("cpu", "13.0", [], "cuda13", False),
        ("cuda13", "12.4", [], "cuda12", True),
        ("cpu", None, ["CUDA=12"], "cuda12", True),
        ("cuda12", "13.0", ["CUDA=13"], "cuda13", True),
    ],
)
def test_a_shared_environment_changes_only_when_it_must(make, installed, driver, arguments, expected, removes):
    commands = make("lint", *arguments, driver=driver, cards="8.0", installed=installed)
    assert installation(commands) == (expected, f"[{expected},test]") and ("uninstall" in commands) == removes


def test_an_unknown_cuda_is_refused(make, capfd):
    with pytest.raises(subprocess.CalledProcessError):
        make("CUDA=11")
    assert "CUDA must be 12, 13 or none" in capfd.readouterr().err


@pytest.mark.parametrize("extra", ["cuda12", "cuda13"])
def test_the_pins_meet_the_requirements(extra):
    project = tomllib.loads((REPOSITORY / "pyproject.toml").read_text())["project"]
    text = "".join((REPOSITORY / f"envs/constraints{suffix}.txt").read_text() for suffix in ("", f"-{extra}"))
    pins = [(name.lower(), version) for name, version in re.findall(r"^(\S+)==(\S+)$", text, re.MULTILINE)]
    for needed in map(Requirement, project["dependencies"] + project["optional-dependencies"][extra]):
        (version,) = (version for name, version in pins if name == needed.name)
        assert version in needed.specifier, needed
