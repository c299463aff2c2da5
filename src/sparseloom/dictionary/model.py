"""A dictionary of image patches, as a model that can be saved and restores images."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from sparseloom.core.devices import to_host
from sparseloom.core.errors import InputError
from sparseloom.core.numbers import atom_lengths, whole_number
from sparseloom.dictionary.orientation import check_atoms_are_rows
from sparseloom.io.modelfile import write_model


@dataclass(frozen=True, eq=False)
class Dictionary:
    """`atoms` are rows: mean-free square patches, flattened from (size, size, channels). They are normalised.

    With a `depth` over 1 they are blocks of that many planes, flattened from (size, size, depth, channels).
    """

    atoms: np.ndarray
    channels: int = 1
    depth: int = 1

    def __post_init__(self) -> None:
        atoms = to_host(self.atoms)
        if atoms.dtype.kind not in "biuf":
            raise InputError(f"atoms must be real numbers, not {atoms.dtype}")
        object.__setattr__(self, "channels", whole_number("channels", self.channels))
        object.__setattr__(self, "depth", whole_number("depth", self.depth))
        if atoms.ndim == 2:
            check_atoms_are_rows(atoms, self.depth * self.channels)
        if atoms.ndim != 2 or atoms.size == 0 or self.patch_size**2 * self.depth * self.channels != atoms.shape[1]:
            parts = f"{self.channels} channel(s)" + (f" and {self.depth} planes" if self.depth > 1 else "")
            raise InputError(f"atoms of shape {atoms.shape} are not square patches of {parts}")
        lengths = atom_lengths(atoms)[:, None]
        keep = (lengths == 0) | (np.abs(lengths - 1) < 1e-6)  # so that saving and loading changes no bit
        object.__setattr__(self, "atoms", (atoms / np.where(keep, 1, lengths)).astype(np.float32))

    @property
    def patch_size(self) -> int:
        return round((np.shape(self.atoms)[1] / (self.depth * self.channels)) ** 0.5)

    def as_patches(self) -> np.ndarray:
        """(n_atoms, size, size, channels); or, with a depth over 1, (n_atoms, size, size, depth, channels)."""
        planes = (self.depth,) if self.depth > 1 else ()
        return self.atoms.reshape(-1, self.patch_size, self.patch_size, *planes, self.channels)

    def save(self, path: str | Path) -> None:
        # Blocks keep their shape, which older releases refuse. As rows, 8 × 8 × 4 would pass there for 16 × 16.
        atoms, deep = (self.as_patches(), {"depth": self.depth}) if self.depth > 1 else (self.atoms, {})
        description = {"kind": "dictionary", "channels": self.channels, "intensity": "any, mean removed"}
        write_model(Path(path), {"atoms": atoms}, **description, **deep)

    @classmethod
    def from_saved(cls, arrays: dict[str, np.ndarray], description: dict[str, Any]) -> "Dictionary":
        atoms, depth = arrays["atoms"], description.get("depth", 1)
        return cls(atoms.reshape(len(atoms), -1) if depth > 1 else atoms, description["channels"], depth)
