"""Follow a project's folder that was moved or copied. MLflow stores absolute paths, and has no call to change them."""

import shutil
from pathlib import Path
from urllib.parse import urlparse
from urllib.request import url2pathname

from sqlalchemy import Connection, NullPool, create_engine, text

from sparseloom.pipeline.locations import ARTIFACTS

# Table, column, and which of its rows are an experiment's.
PLACES = (
    ("experiments", "artifact_location", "experiment_id = :id"),
    ("runs", "artifact_uri", "experiment_id = :id"),
    ("logged_models", "artifact_location", "experiment_id = :id"),
    ("model_versions", "storage_location", "run_id IN (SELECT run_uuid FROM runs WHERE experiment_id = :id)"),
    ("model_versions", "source", "run_id IN (SELECT run_uuid FROM runs WHERE experiment_id = :id)"),
)


def _folders(database: Connection, experiment: int) -> list[Path]:
    """Of its runs and models, within the folder of artifacts."""
    runs, models = (
        database.scalars(text(f"SELECT {column} FROM {table} WHERE experiment_id = :id"), {"id": experiment}).all()
        for table, column in (("runs", "run_uuid"), ("logged_models", "model_id"))
    )
    return [*map(Path, runs), *(Path("models", model) for model in models)]


def _came_here(old: Path, folders: list[Path], own_store: bool) -> bool:
    """Several projects may share a store, and each keeps the experiments that it made."""
    here = [folder for folder in folders if (ARTIFACTS / folder).exists()]
    if own_store:
        return bool(here) or not old.exists()
    return any(not (old / folder).exists() for folder in here)


def follow_move(uri: str) -> None:
    """Point the database's experiments at this folder's artifacts, if that is where they now are."""
    engine, new = create_engine(uri, poolclass=NullPool), ARTIFACTS.absolute().as_uri()
    own_store = engine.name == "sqlite" and Path(engine.url.database or "").resolve().is_relative_to(Path.cwd())
    with engine.begin() as database:
        for experiment, location in database.execute(
            text("SELECT experiment_id, artifact_location FROM experiments")
        ).all():
            old = Path(url2pathname(urlparse(location).path))
            if location == new or not location.startswith("file:") or old.name != ARTIFACTS.name:
                continue
            if not _came_here(old, folders := _folders(database, experiment), own_store):
                continue
            for folder in folders:
                if (old / folder).exists() and not (ARTIFACTS / folder).exists():  # written there after the move
                    shutil.copytree(old / folder, ARTIFACTS / folder)
            for table, column, rows in PLACES:
                change = f"UPDATE {table} SET {column} = REPLACE({column}, :old, :new) WHERE {rows}"
                database.execute(text(change), {"old": location, "new": new, "id": experiment})
