"""A dictionary of image patches, as a model that can be saved and restores images."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from sparseloom.core.devices import to_host
from sparseloom.core.errors import InputError
from sparseloom.core.numbers import atom_lengths, whole_number
from sparseloom.io.modelfile import write_model


@dataclass(frozen=True, eq=False)
class Dictionary:
    """`atoms` are rows: mean-free square patches, flattened from (size, size, channels). They are normalised."""

    atoms: np.ndarray
    channels: int = 1

    def __post_init__(self) -> None:
        atoms = to_host(self.atoms)
        if atoms.dtype.kind not in "biuf":
            raise InputError(f"atoms must be real numbers, not {atoms.dtype}")
        object.__setattr__(self, "channels", whole_number("channels", self.channels))
        if atoms.ndim != 2 or atoms.size == 0 or self.patch_size**2 * self.channels != atoms.shape[1]:
            raise InputError(f"atoms of shape {atoms.shape} are not square patches of {self.channels} channel(s)")
        lengths = atom_lengths(atoms)[:, None]
        keep = (lengths == 0) | (np.abs(lengths - 1) < 1e-6)  # so that saving and loading changes no bit
        object.__setattr__(self, "atoms", (atoms / np.where(keep, 1, lengths)).astype(np.float32))

    @property
    def patch_size(self) -> int:
        return round((np.shape(self.atoms)[1] / self.channels) ** 0.5)

    def as_patches(self) -> np.ndarray:
        """(n_atoms, size, size, channels)"""
        return self.atoms.reshape(-1, self.patch_size, self.patch_size, self.channels)

    def save(self, path: str | Path) -> None:
        arrays = {"atoms": self.atoms}
        write_model(Path(path), arrays, kind="dictionary", channels=self.channels, intensity="any, mean removed")

    @classmethod
    def from_saved(cls, arrays: dict[str, np.ndarray], description: dict[str, Any]) -> "Dictionary":
        return cls(arrays["atoms"], description["channels"])
