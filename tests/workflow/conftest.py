import pytest
from filelock import FileLock
from support.project import Project


@pytest.fixture(scope="session")
def reference(tmp_path_factory, worker_id):
    """The miniature, run once for all test processes. Do not change it."""
    base = tmp_path_factory.getbasetemp()
    folder = (base if worker_id == "master" else base.parent) / "reference"
    with FileLock(f"{folder}.lock"):
        if not (folder / "output.txt").exists():
            (folder / "output.txt").write_text(Project.create(folder).run())
    return Project(folder)


@pytest.fixture
def finished(reference, tmp_path):
    return reference.copy(tmp_path / "finished")


@pytest.fixture
def fresh(tmp_path):
    return Project.create(tmp_path / "fresh")
