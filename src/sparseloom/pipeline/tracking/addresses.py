"""`runs:/` addresses in place of model files. The package exports these, so numerical code sees only paths."""

import re
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import wraps
from typing import Any, TypeVar, cast

from sparseloom.core.errors import InputError
from sparseloom.pipeline.locations import ARTIFACTS
from sparseloom.restoration import api

EXAMPLE = "runs:/<run id>/models/lista.safetensors"
Restoring = TypeVar("Restoring", bound=Callable[..., Any])


def _download(run_id: str, name: str, folder: str) -> str:
    from sparseloom.pipeline.config.loading import load_settings
    from sparseloom.pipeline.tracking.destination import Destination, describe, mlflow_environment

    destination = Destination.of(load_settings().tracking)
    cause = f"{name} of run {run_id} could not be fetched from {destination.shown}"
    if destination.database and not destination.database.exists():  # MLflow would make an empty one
        raise InputError(f"{cause}, which does not exist: go to the project's folder, or set MLFLOW_TRACKING_URI")
    try:
        with mlflow_environment():
            from mlflow.artifacts import download_artifacts

            return download_artifacts(run_id=run_id, artifact_path=name, dst_path=folder, tracking_uri=destination.uri)
    except Exception as error:
        raise InputError(f"{cause} ({describe(error)})") from None


@contextmanager
def fetched(model: Any) -> Iterator[Any]:
    """The file behind an address, for as long as this lasts. Anything else comes back as it is."""
    if not (isinstance(model, str) and model.startswith("runs:/")):
        yield model
    elif not (parts := re.fullmatch(r"runs:/(\w+)((?:/[^/.][^/]*)+\.safetensors)", model)):
        raise InputError(f"{model} is not the address of a model file, such as {EXAMPLE}")
    elif (own := ARTIFACTS / parts[1] / f"artifacts{parts[2]}").is_file():  # right even just after a move
        yield str(own)
    else:
        with tempfile.TemporaryDirectory() as folder:
            yield _download(parts[1], parts[2][1:], folder)


def _taking_addresses(function: Restoring) -> Restoring:
    @wraps(function, assigned=("__name__", "__qualname__", "__doc__"))  # with this module's name, so that it pickles
    def call(*arguments: Any, model: Any = None, **options: Any) -> Any:
        with fetched(model) as local:
            return function(*arguments, model=local, **options)

    return cast(Restoring, call)


denoise, inpaint = _taking_addresses(api.denoise), _taking_addresses(api.inpaint)


def load(path: Any) -> Any:
    """A `Dictionary`, or a network as a torch module.

    path: a model file; `grey`, `colour` or `inpaint` for a shipped one; or an MLflow run's, as in
        `load("runs:/<run id>/models/lista.safetensors")`.
    """
    with fetched(path) as local:
        return api.load(local)
