"""A network's sizes, and how its stored weights become each step's. `xp` is NumPy or PyTorch, as the arrays are."""

from dataclasses import dataclass
from types import ModuleType
from typing import Any

from sparseloom.core.errors import InputError
from sparseloom.core.numbers import whole_number
from sparseloom.lista.geometry import Geometry

THRESHOLDS = ("affine", "proportional", "constant")


@dataclass(frozen=True)
class Architecture:
    steps: int
    filters: int
    filter_size: int
    stride: int
    channels: int = 1
    tied: bool = False  # the paper's network: all steps share filters of one norm, and the decoder has its own
    thresholds: str = "affine"  # in sigma; or "proportional", or "constant"

    def __post_init__(self) -> None:
        """The kernels trust these sizes."""
        for name in ("steps", "filters", "filter_size", "stride", "channels"):
            object.__setattr__(self, name, whole_number(name, getattr(self, name)))
        if self.stride > self.filter_size:
            raise InputError(f"stride ({self.stride}) exceeds filter_size ({self.filter_size})")
        if self.tied not in (False, True):
            raise InputError(f"tied must be True or False, not {self.tied!r}")
        object.__setattr__(self, "tied", bool(self.tied))
        if self.thresholds not in THRESHOLDS:
            raise InputError(f"thresholds must be one of {', '.join(THRESHOLDS)}, not {self.thresholds!r}")

    @property
    def tied_norm(self) -> float:
        """Of every tied filter, so that analysis then synthesis has a gain near one, as ISTA needs."""
        return self.stride / self.filters**0.5

    @property
    def halo(self) -> int:
        """No pixel further away than this affects an output pixel."""
        return (self.steps * Geometry(self.filter_size, self.stride).reach + 1) * self.stride

    def shapes(self) -> dict[str, tuple[int, ...]]:
        """Of the stored weights. `threshold` is the offset, then the slope in sigma."""
        bank = (self.filters, self.channels, self.filter_size, self.filter_size)
        encoders, decoders = (1, 2) if self.tied else (self.steps, self.steps)
        return {"analysis": (encoders, *bank), "synthesis": (decoders, *bank), "threshold": (2, encoders, self.filters)}

    def check_weights(self, weights: dict[str, Any]) -> None:
        if (shapes := {name: tuple(array.shape) for name, array in weights.items()}) != self.shapes():
            raise InputError(f"the weights do not fit the architecture: expected {self.shapes()}, not {shapes}")

    def step_filters(self, xp: ModuleType, analysis: Any, synthesis: Any) -> tuple[Any, Any]:
        """Each step's analysis and synthesis filters, (steps, filters, channels, size, size)."""
        if not self.tied:
            return analysis, synthesis
        analysis, synthesis = (
            bank * (self.tied_norm / xp.sqrt((bank * bank).sum((2, 3, 4), keepdims=True).clip(min=1e-24)))
            for bank in (analysis, synthesis)
        )
        shared = xp.broadcast_to(synthesis[:1], (self.steps - 1, *synthesis.shape[1:]))
        return xp.broadcast_to(analysis, (self.steps, *analysis.shape[1:])), xp.concatenate([shared, synthesis[1:]])

    def step_thresholds(self, xp: ModuleType, threshold: Any, sigma: Any) -> Any:
        """(steps, batch, filters), for sigmas as (batch, 1); or (steps, 1, filters) for a number."""
        offset, slope = threshold[0, :, None], threshold[1, :, None]
        levels = slope * (0 * sigma if self.thresholds == "constant" else sigma)
        levels = levels if self.thresholds == "proportional" else levels + offset
        levels = levels.clip(min=0)  # the kernels assume it, and a user's own optimiser may not keep to it
        return xp.broadcast_to(levels, (self.steps, *levels.shape[1:]))
