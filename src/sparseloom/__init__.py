"""Sparse coding for image restoration."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from sparseloom.coding.encode import sparse_encode
    from sparseloom.dictionary.estimator import DictionaryLearner
    from sparseloom.dictionary.model import Dictionary
    from sparseloom.lista.start import untrained_network
    from sparseloom.pipeline.tracking.addresses import denoise, inpaint, load
    from sparseloom.restoration.api import estimate_noise
    from sparseloom.restoration.model import Model

__all__ = [
    "Dictionary",
    "DictionaryLearner",
    "Model",
    "denoise",
    "estimate_noise",
    "inpaint",
    "load",
    "sparse_encode",
    "untrained_network",
]

# Imported on first use: torch and scikit-learn take over a second each.
_HOMES = {
    "sparse_encode": "coding.encode",
    "DictionaryLearner": "dictionary.estimator",
    "Dictionary": "dictionary.model",
    "Model": "restoration.model",
    "denoise": "pipeline.tracking.addresses",
    "estimate_noise": "restoration.api",
    "inpaint": "pipeline.tracking.addresses",
    "untrained_network": "lista.start",
    "load": "pipeline.tracking.addresses",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'sparseloom' has no attribute {name!r}")
    return getattr(import_module(f"sparseloom.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
