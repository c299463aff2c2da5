import pytest
from filelock import FileLock
from support.project import Project

from sparseloom.pipeline.config.loading import load_settings
from sparseloom.pipeline.jobs.execute import execute
from sparseloom.pipeline.jobs.plan import Plan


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


@pytest.fixture
def run_stages(fresh, monkeypatch):
    """Run the plan's jobs in this process, which is quicker than Snakemake. Returns the variant's stages."""
    monkeypatch.chdir(fresh.folder)

    def run(**sections):
        fresh.configure(**sections)
        plan = Plan(load_settings())
        plan.freeze()
        for job in plan.jobs.values():
            parts = (
                [f"shards-{batch}" for batch in job.execution["batches"]] if job.rule == "learn_shards" else ["record"]
            )
            for part in parts:
                execute(job.folder / f"{part}.json")
        return plan.variants[0].stages

    return run
