"""A network as NumPy arrays: what a model file holds, and all that restoration on a CPU needs."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np

from sparseloom.lista.architecture import Architecture
from sparseloom.modelfile import write_model


@dataclass(frozen=True, eq=False)
class Weights:
    architecture: Architecture
    sigma_range: tuple[float, float]
    task: str
    arrays: dict[str, np.ndarray]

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
        architecture, (low, high) = Architecture(**description["architecture"]), map(float, description["sigma_range"])
        # The kernels trust these sizes.
        sizes = architecture.steps, architecture.filters, architecture.channels, architecture.stride
        if not all(isinstance(size, int) and size > 0 for size in (*sizes, architecture.filter_size)):
            raise ValueError(f"impossible sizes in {architecture}")
        if architecture.stride > architecture.filter_size:
            raise ValueError(f"the stride is wider than the filters in {architecture}")
        if (shapes := {name: array.shape for name, array in arrays.items()}) != architecture.shapes():
            raise ValueError(f"expected {architecture.shapes()}, not {shapes}")
        single = {name: array.astype(np.float32) for name, array in arrays.items()}
        return cls(architecture, (low, high), description["task"], single)
