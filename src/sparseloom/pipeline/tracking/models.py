"""A run's model files as MLflow models: each with a signature, its architecture, and a line on how to use it."""

import shutil
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
from mlflow.entities import LoggedModelOutput
from mlflow.models import Model, ModelSignature
from mlflow.types import ParamSchema, ParamSpec, Schema, TensorSpec

from sparseloom.core.files import file_digest
from sparseloom.io.modelfile import read_model
from sparseloom.pipeline.config.loading import show
from sparseloom.pipeline.jobs.job import MODEL
from sparseloom.pipeline.tracking import pyfunc

NOTE_TAG, DIGEST_TAG = "mlflow.note.content", "sparseloom.sha256"
SELF_CONTAINED = ("dictionary", "network")  # kinds of file that need no code of the user's


def usage(run_id: str, name: str) -> str:
    call = "inpaint(image, known" if name == "inpaint" else "denoise(image"
    return f'`sparseloom.{call}, model="runs:/{run_id}/models/{name}.safetensors")`'


def _signature(task: str, channels: int) -> ModelSignature:
    shape, single = (-1, -1, -1) if channels == 1 else (-1, -1, -1, channels), np.dtype(np.float32)
    batch = Schema([TensorSpec(single, shape)])
    if task == "inpaint":
        return ModelSignature(
            Schema([TensorSpec(single, shape, "image"), TensorSpec(np.dtype(bool), shape[:3], "known")]), batch
        )
    return ModelSignature(batch, batch, ParamSchema([ParamSpec("sigma", "double", pyfunc.ESTIMATE)]))


def _upload(client: Any, model: Any, path: Path, signature: ModelSignature) -> None:
    """Not `log_model`, which copies files of the working folder and has pip look for this package."""
    with tempfile.TemporaryDirectory() as folder:
        shutil.copyfile(path, Path(folder, MODEL))
        described = Model(run_id=model.source_run_id, model_id=model.model_id, signature=signature)
        described.add_flavor("python_function", loader_module=pyfunc.__name__, data=MODEL)
        described.save(str(Path(folder, "MLmodel")))
        client.log_model_artifacts(model.model_id, folder)
    client.finalize_logged_model(model.model_id, "READY")


def log_models(client: Any, run: Any, files: dict[str, Path]) -> None:
    """A file that has changed becomes a new model, since the earlier one may have been registered."""
    run_id, experiment = run.info.run_id, run.info.experiment_id
    logged = client.search_logged_models([experiment], f"source_run_id = '{run_id}'")
    known = {(model.name, model.tags.get(DIGEST_TAG)): model for model in logged}
    usable = []
    for name, path in files.items():
        (arrays, description), sha256 = read_model(path), file_digest(path)
        if description["kind"] not in SELF_CONTAINED:
            continue
        shape = description.get("architecture") or {
            "n_atoms": len(arrays["atoms"]),
            "channels": description["channels"],
        }
        if (model := known.get((name, sha256))) is None:
            tags, params = {DIGEST_TAG: sha256, NOTE_TAG: usage(run_id, name)}, {k: show(v) for k, v in shape.items()}
            model = client.create_logged_model(experiment, name, run_id, tags, params, description["kind"])
            client.log_outputs(run_id, [LoggedModelOutput(model.model_id, 0)])
        _upload(client, model, path, _signature(description.get("task", "denoise"), shape["channels"]))
        usable.append(name)
    if usable and NOTE_TAG not in run.data.tags:  # the user's own description stays
        client.set_tag(run_id, NOTE_TAG, "\n\n".join(usage(run_id, name) for name in usable))
