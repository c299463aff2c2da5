"""A dictionary, ready to restore NumPy tiles on a device."""

import math

import numpy as np

from sparseloom.core.devices import Array, choose_device, to_device, to_host
from sparseloom.dictionary.bound import noise_bound
from sparseloom.dictionary.model import Dictionary
from sparseloom.dictionary.patch_restore import denoise_patches, inpaint_patches

INPAINTING_TOLERANCE = 0.01  # a pixel, in unit range


class DictionaryEngine:
    multiple = 2  # keeps inpainting's chequerboard in step across tiles
    sigma_range = 1e-30, math.inf
    tasks: tuple[str, ...] = "denoise", "inpaint"

    def __init__(self, dictionary: Dictionary, device: str) -> None:
        self.device = choose_device(device)
        self.channels, self.depth, self._size = dictionary.channels, dictionary.depth, dictionary.patch_size
        self.halo = self._size  # inpainting codes extra patches along a tile's border
        self._atoms = to_device(dictionary.atoms, self.device)

    def tile_pixels(self) -> int:
        return 2**22 // self.depth

    def _placed(self, tile: np.ndarray) -> Array:
        """On the device, and mirrored up to the size of a patch."""
        lacking = [(0, max(self._size - side, 0)) for side in tile.shape[:2]]
        return to_device(np.pad(tile.astype(np.float32, copy=False), [*lacking, (0, 0)], "symmetric"), self.device)

    def denoise(self, tile: np.ndarray, sigma: float) -> np.ndarray:
        bound = noise_bound(self._atoms.shape[1], sigma)
        restored = denoise_patches(self._placed(tile), self._atoms, self._size, bound, self.depth)
        return to_host(restored)[: tile.shape[0], : tile.shape[1]]

    def inpaint(self, tile: np.ndarray, known: np.ndarray, wanted: np.ndarray) -> np.ndarray:
        mask = self._placed(np.broadcast_to(known[..., None], tile.shape))
        needed = self._placed(wanted[..., None])[..., 0] != 0
        restored = inpaint_patches(self._placed(tile), mask, needed, self._atoms, self._size, INPAINTING_TOLERANCE)
        return to_host(restored)[: tile.shape[0], : tile.shape[1]]
