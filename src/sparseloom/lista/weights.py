"""A network as NumPy arrays: what a model file holds, and all that restoration on a CPU needs."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np

from sparseloom.core.errors import InputError
from sparseloom.core.numbers import non_negative
from sparseloom.io.modelfile import write_model
from sparseloom.lista.architecture import Architecture


def checked_sigma_range(sigma_range: Any) -> tuple[float, float]:
    limits = [non_negative("sigma_range", sigma) for sigma in sigma_range] if np.iterable(sigma_range) else []
    if len(limits) != 2 or limits[0] > limits[1]:
        raise InputError(f"sigma_range must be (low, high), not {sigma_range!r}")
    return limits[0], limits[1]


@dataclass(frozen=True, eq=False)
class Weights:
    architecture: Architecture
    sigma_range: tuple[float, float]
    task: str
    arrays: dict[str, np.ndarray]

    def __post_init__(self) -> None:
        self.architecture.check_weights(self.arrays)
        object.__setattr__(self, "sigma_range", checked_sigma_range(self.sigma_range))

    def save(self, path: Path, half: bool = False) -> None:
        halved = {name: self.arrays[name].astype(np.float16) for name in ("analysis", "synthesis") if half}
        write_model(
            path,
            self.arrays | halved,
            kind="network",
            architecture=asdict(self.architecture),
            task=self.task,
            intensity="unit range, mean removed",
            sigma_range=self.sigma_range,
        )

    @classmethod
    def from_saved(cls, arrays: dict[str, np.ndarray], description: dict[str, Any]) -> "Weights":
        single = {name: array.astype(np.float32) for name, array in arrays.items()}
        return cls(Architecture(**description["architecture"]), description["sigma_range"], description["task"], single)
