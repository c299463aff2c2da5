"""What `mlflow.pyfunc.load_model` gives for one of our models. Stored models name this module, so it must not move."""

from typing import Any

import numpy as np

from sparseloom.restoration.api import denoise, inpaint

ESTIMATE = -1.0  # as sigma: a signature has no way to say None


class BatchRestorer:
    def __init__(self, path: str) -> None:
        self._path = path

    def predict(self, model_input: Any, params: dict[str, float] | None = None) -> np.ndarray:
        """Inpaints `{"image": ..., "known": ...}`, and denoises a plain batch."""
        if isinstance(model_input, dict):
            images, masks = model_input["image"], model_input["known"]
            return inpaint(images, masks, mask_marks="known", model=self._path, axes="TYXS"[: images.ndim])
        sigma = (params or {}).get("sigma", ESTIMATE)
        axes = "TYXS"[: model_input.ndim]
        return denoise(model_input, None if sigma == ESTIMATE else sigma, model=self._path, axes=axes)


def _load_pyfunc(path: str) -> BatchRestorer:
    return BatchRestorer(path)
