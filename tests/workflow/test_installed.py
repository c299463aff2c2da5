import subprocess
import sys
import sysconfig
import venv

import pytest
from support.project import FASTEST, Project
from support.samples import REPOSITORY

PIP = [sys.executable, "-m", "pip", "--quiet"]


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_installed_copy_does_the_main_job(tmp_path, source):
    if source == "git" and not (REPOSITORY / ".git").exists():
        pytest.skip("not a git checkout")
    origin = str(REPOSITORY) if source == "wheel" else f"git+{REPOSITORY.as_uri()}"
    subprocess.run([*PIP, "wheel", "--no-deps", "--no-build-isolation", "-w", tmp_path, origin], check=True)
    venv.create(environment := tmp_path / "environment")
    wheel, python = next(tmp_path.glob("*.whl")), environment / "bin/python"
    subprocess.run([*PIP, "--python", python, "install", "--no-deps", wheel], check=True)
    # The dependencies are borrowed from this environment, to save gigabytes; its editable sparseloom is not.
    (next(environment.glob("lib/*/site-packages")) / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    project = Project.create(tmp_path / "work", **FASTEST)
    project.command = [str(environment / "bin/sparseloom")]
    (project.folder / "config.yaml").rename(project.folder / "small.yaml")
    project.call("init")
    assert "exists already" in project.call("init", succeeds=False)
    output = project.run("--configfile", "small.yaml")
    assert f"{environment}/lib" in output and len(project.runs()) == 1
    assert list(environment.glob("lib/*/*/sparseloom/models/grey.safetensors"))
