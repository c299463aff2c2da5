"""How input planes become the pictures that stages learn from and are scored on."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from sparseloom.arrays.range import block_medians, levels_of
from sparseloom.io.images import LUMA, read_planes
from sparseloom.io.masks import read_flat_masks
from sparseloom.noise.sampling import sample
from sparseloom.pipeline.jobs.job import InputFile, Job

CONTRAST_WINDOW = {"sigma": 4.773, "radius": 6, "axes": (0, 1), "mode": "mirror"}


def with_channels(plane: np.ndarray, channels: int) -> np.ndarray:
    if plane.shape[2] == channels:
        return plane
    if channels == 3:
        return plane.repeat(3, axis=2)
    grey = (plane @ LUMA.astype(np.float64))[..., None]
    return np.rint(grey).astype(np.uint8) if plane.dtype == np.uint8 else grey


def plane_name(file: InputFile, number: int) -> str:
    """The file's name, and for later planes their number."""
    return f"{file.name}#{number + 1}" if number else file.name


def planes_of(file: InputFile, settings: dict[str, Any]) -> Iterator[tuple[str, np.ndarray]]:
    for number, plane in enumerate(read_planes(file.checked(), settings["axes"])):
        yield plane_name(file, number), with_channels(plane, settings["channels"])


def masks_of(job: Job) -> list[np.ndarray]:
    """The user's own inpainting masks, if any."""
    files = job.files.get("masks", [])
    return [mask for file in files for mask in read_flat_masks(file.checked(), job.settings["mask_marks"])]


def clean_scale(plane: np.ndarray, counted: np.ndarray | None = None) -> tuple[float, float]:
    """The offset to take away and the gain. 8-bit pictures stay as they are, as in the literature."""
    if plane.dtype == np.uint8:
        return 0.0, 1.0
    blocks = sample(plane, counted, min(3, *plane.shape[:2])).patches.astype(np.float64)
    if counted is not None and not (len(blocks) and np.isfinite(blocks).all()):
        blocks = plane[counted].reshape(-1, 1, 1, 1).astype(np.float64)
    levels = [levels_of(block_medians(channel)) for channel in np.moveaxis(blocks, -1, 0)]
    low, high = min(each.low for each in levels), max(each.high for each in levels)
    if low == high:
        low, high = float(np.nanmin(plane)), float(np.nanmax(plane))
    return low, 255 / (high - low or 1)


def as_clean(plane: np.ndarray, scale: tuple[float, float] | None = None) -> np.ndarray:
    """Float32 from 0 to 255, by this offset and gain or else by its own."""
    low, gain = scale or clean_scale(plane)
    return np.clip(np.subtract(plane, low, dtype=np.float64) * gain, 0, 255).astype(np.float32)


def normalise_contrast(picture: np.ndarray) -> np.ndarray:
    """The preprocessing of Heide, Heidrich and Wetzstein's inpainting test, back on a scale of 0 to 255."""
    from scipy.ndimage import gaussian_filter

    values = picture.astype(np.float64)
    mean = gaussian_filter(values, **CONTRAST_WINDOW)
    deviation = np.sqrt(np.maximum(gaussian_filter(values**2, **CONTRAST_WINDOW) - mean**2, 0))
    values = (values - mean) / np.maximum(deviation, max(np.median(deviation), 1e-6))
    return ((values - values.min()) * (255 / (np.ptp(values) or 1))).astype(np.float32)
