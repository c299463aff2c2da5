"""Where things are. Outputs are relative to the working folder."""

from pathlib import Path

PACKAGE = Path(__file__).resolve().parents[1]
CONFIG = Path("config.yaml")
RESULTS = Path("results")
VARIANTS = RESULTS / "variants"
BY_NAME = RESULTS / "by-name"
CURRENT = RESULTS / ".current.json"  # the names of the latest run's variants, for processes that do not plan
STORE = Path("mlflow.db")
ARTIFACTS = Path("mlflow-artifacts")


def workflow_root() -> Path:
    """The folder of the Snakefile: the checkout's, since an editable install's own copy goes stale."""
    checkout = PACKAGE.parents[1]
    return checkout if PACKAGE.parent.name == "src" and (checkout / "Snakefile").exists() else PACKAGE / "bundled"


def snakefile() -> str:
    """For `module` or `include` in a Snakefile of the user's."""
    return str(workflow_root() / "Snakefile")


def shard_path(folder: Path, number: int) -> Path:
    return folder / f"shard-{number:05d}.npy"
