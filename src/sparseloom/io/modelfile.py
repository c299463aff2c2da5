"""A model is one safetensors file: arrays, and a JSON description in its metadata. Nothing is pickled."""

import json
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from sparseloom.core.errors import InputError
from sparseloom.core.files import write_bytes

FORMAT_VERSION = 1
SHIPPED = ("grey", "colour", "inpaint")
ADAPTIVE = "ksvd"  # the name of the one model that has no file


def model_path(name: str | PathLike[str]) -> Path:
    """The file of a shipped model's name, or else the path itself."""
    return Path(__file__).parents[1] / "models" / f"{name}.safetensors" if name in SHIPPED else Path(name)


def write_model(path: Path, arrays: dict[str, np.ndarray], **description: Any) -> None:
    metadata = {"sparseloom": json.dumps({"format": FORMAT_VERSION, **description})}
    write_bytes(path, save({name: np.asarray(array, order="C") for name, array in arrays.items()}, metadata))


def read_model(path: Path) -> tuple[dict[str, np.ndarray], dict[str, Any]]:
    """The arrays and the description."""
    if not path.is_file():
        raise InputError(f"{path}: no such model file")
    try:
        with safe_open(path, "np") as file:
            description = json.loads((file.metadata() or {})["sparseloom"])
            newer = description["format"] > FORMAT_VERSION
            arrays = {} if newer else {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
    except (SafetensorError, KeyError, TypeError, ValueError) as error:
        raise InputError(f"{path} is damaged or is not a sparseloom model ({error})") from error
    if newer:
        raise InputError(
            f"{path} has model format {description['format']}, but this release reads up to "
            f"{FORMAT_VERSION}: upgrade sparseloom"
        )
    if not all(np.isfinite(array).all() for array in arrays.values()):
        raise InputError(f"{path} is damaged: it holds weights that are not finite")
    return arrays, description
