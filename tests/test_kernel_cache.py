import os
import shutil
import subprocess
import sys
from importlib.util import module_from_spec, spec_from_file_location

import numba
import pytest
from support.project import FASTEST, Project
from support.samples import REPOSITORY

SOURCE = "from sparseloom.core.simd.vectors import kernel\n\n@kernel\ndef scaled(x):\n    return {} * x\n"


@pytest.fixture
def start(tmp_path, monkeypatch):
    """Returns the kernel as a new process would have it."""
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path / "cache"))

    def load(factor=2):
        (path := tmp_path / "kernels.py").write_text(SOURCE.format(factor))
        spec = spec_from_file_location("kernels", path)
        monkeypatch.setitem(sys.modules, "kernels", module := module_from_spec(spec))
        spec.loader.exec_module(module)
        return module.scaled

    return load


def test_two_first_runs_at_once_keep_their_signatures_apart(start, monkeypatch):
    first, second, replace = start(), start(), os.replace

    def overtaken(*paths):
        monkeypatch.setattr(os, "replace", replace)
        assert second(1.25) == 2.5
        replace(*paths)

    monkeypatch.setattr(os, "replace", overtaken)
    assert first(3) == 6 and second.signatures
    later = start()
    assert (later(1.25), later(3)) == (2.5, 6) and later.stats.cache_hits.total() == 2


def test_an_edited_kernel_and_a_damaged_cache_are_compiled_again(start, tmp_path):
    assert start(2)(3) == 6 and start(10)(3) == 30
    for path in tmp_path.glob("cache/*/*"):
        path.write_bytes(path.read_bytes()[:100])
    assert start()(3) == 6
    assert (mended := start())(3) == 6 and mended.stats.cache_hits.total() == 1


def test_a_cache_that_cannot_be_written_any_more_stops_nothing(start, tmp_path):
    scaled = start()
    shutil.rmtree(tmp_path / "cache")
    (tmp_path / "cache").touch()
    assert scaled(3) == 6


@pytest.fixture
def container(tmp_path):
    """The environment of a copy in which, even for root, no cache can be made beside the code or in the home."""
    skipped = shutil.ignore_patterns("__pycache__")
    for name in ("src", "workflow", "profiles", "envs"):
        shutil.copytree(REPOSITORY / name, tmp_path / name, ignore=skipped)
    shutil.copy(REPOSITORY / "Snakefile", tmp_path)
    for folder in list(tmp_path.glob("src/**/")):
        (folder / "__pycache__").touch()
    (tmp_path / "home").touch()
    inherited = {name: value for name, value in os.environ.items() if not name.startswith(("XDG_", "NUMBA_"))}
    return inherited | {"HOME": str(tmp_path / "home"), "PYTHONPATH": str(tmp_path / "src")}


def test_kernels_run_with_nowhere_to_cache_them(container):
    script = "import sparseloom; print(sparseloom.sparse_encode([[3.0, 1.0]], [[1, 0], [0, 1]], sparsity=1).toarray())"
    done = subprocess.run([sys.executable, "-c", script], env=container, capture_output=True, text=True)
    assert done.stdout == "[[3. 0.]]\n" and done.stderr.count("NUMBA_CACHE_DIR") == 1, done.stderr


def test_without_a_home_the_workflow_keeps_its_caches_in_the_project(container, tmp_path):
    project = Project.create(tmp_path / "work", **FASTEST)
    project.environment = container
    assert "NUMBA_CACHE_DIR" not in project.run()
    assert len(project.runs()) == 1 and list(project.folder.glob(".cache/numba/*/*.nbc"))
