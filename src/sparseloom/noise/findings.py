"""What was found of a picture's noise, and what was done about it, in words and numbers."""

from collections.abc import Iterator
from dataclasses import dataclass
from statistics import fmean, median
from typing import NamedTuple

import numpy as np

from sparseloom.noise.model import Noise
from sparseloom.noise.picture import Picture
from sparseloom.noise.spectrum import equivalent_sigma

MOST_SAMPLED = 256  # pixels a side


class Finding(NamedTuple):
    """Of one channel, in the image's own units. For a stack, each number is the median over its planes."""

    sigma: float  # the root mean square of the noise; 0 if there is none
    gain: float  # the rise of its variance with the signal: one photon's value, or 0
    correlated: bool
    uneven: bool  # whether its strength changes across the picture
    stripes: float  # the deviation of offsets of whole rows and columns
    left_out: float  # the share of pixels that do not count
    why_none: str
    removed: float | None = None  # the root mean square of what denoising changed
    noiseless: float = 0.0  # the share of planes in which none was found; the medians leave these out

    def line(self, label: str = "", given: bool = False) -> str:
        """`given` says that sigma was not measured."""
        start = f"{label}: " if label else ""
        if not self.sigma:
            return f"{start}{'no noise' if self.removed is None else 'nothing removed'}: {self.why_none}"
        parts = [
            f"{'correlated' if self.correlated else 'white'} noise, sigma {self.sigma:.3g}{' as given' * given}",
            self.gain and f"rising with the signal (a photon is {self.gain:.3g})",
            self.uneven and "uneven across the picture",
            self.stripes and f"row or column offsets of {self.stripes:.3g}",
            self.left_out and f"{_percent(self.left_out)} of the pixels left as they are",
        ]
        clauses = [
            ", ".join(part for part in parts if isinstance(part, str) and part),
            f"removed {self.removed:.3g}" if self.removed else "",
            "nothing removed: any change was too small to store" if self.removed == 0 else "",
            f"none in {_percent(self.noiseless)} of the planes: {self.why_none}" if self.noiseless else "",
        ]
        return start + "; ".join(filter(None, clauses))

    def __str__(self) -> str:
        return self.line()


def _percent(share: float) -> str:
    return f"{float(f'{100 * share:.2g}'):g}%"


def findings_of(picture: Picture, noise: Noise, restored: np.ndarray | None = None) -> Iterator[Finding]:
    """One for each channel of a plane."""
    some = tuple(slice(None, None, -(-side // MOST_SAMPLED)) for side in picture.values.shape[:2])
    parts = noise.sigmas if noise.spectra is None else [equivalent_sigma(x) / noise.factor for x in noise.spectra]
    for c, (variance, power) in enumerate(zip(noise.variances, np.square(parts) @ noise.basis**2)):
        counted = np.True_ if picture.counted is None else picture.counted[some][..., c]
        values = picture.values[some][..., c]
        values = values[np.broadcast_to(counted, values.shape)].astype(np.float64)
        if not variance.sigma or not power or not len(values):
            why = noise.absent if len(values) else "all of it is flat, or has no value"
            removed = None if restored is None else 0.0
            yield Finding(0.0, 0.0, False, False, 0.0, 1 - float(counted.mean()), why, removed, 1.0)
            continue
        uneven = noise.uneven and noise.uneven[0 if noise.opponent else c]
        power = power * (np.square(uneven.grid).mean() if uneven else 1)
        stripes = sum(offsets[..., c].var() for offsets in picture.stripes or ()) ** 0.5
        removed = None
        if restored is not None:
            after = restored[some][..., c]
            removed = float(np.sqrt(np.mean(np.square(values - after[np.broadcast_to(counted, after.shape)]))))
        sigma = float(np.sqrt(power * variance.at(values).mean()))
        kind = float(variance.gain), noise.spectra is not None, bool(uneven), float(stripes)
        yield Finding(sigma, *kind, 1 - float(counted.mean()), "", removed)


def over_planes(findings: list[Finding]) -> Finding:
    noisy = [each for each in findings if each.sigma]
    sigma, gain, correlated, uneven, stripes, left_out, _, removed, _ = zip(*noisy or findings)
    return Finding(
        sigma=median(sigma),
        gain=median(gain),
        correlated=fmean(correlated) >= 0.5,
        uneven=fmean(uneven) >= 0.5,
        stripes=median(stripes),
        left_out=fmean(left_out),
        why_none=next((each.why_none for each in findings if not each.sigma), ""),
        removed=None if removed[0] is None else median([each for each in removed if each] or [0.0]),
        noiseless=1 - len(noisy) / len(findings),
    )


@dataclass(frozen=True)
class NoiseEstimate:
    """A `Finding` for each channel, by its label. `sigma` and `gain` are their means. It prints a line for each."""

    channels: dict[str, Finding]

    @property
    def sigma(self) -> float:
        return fmean(each.sigma for each in self.channels.values())

    @property
    def gain(self) -> float:
        return fmean(each.gain for each in self.channels.values())

    def __repr__(self) -> str:
        return "\n".join(each.line(label) for label, each in self.channels.items())


class Tally:
    """Gathers the findings of a stack's planes."""

    def __init__(self) -> None:
        self._planes: dict[str, list[Finding]] = {}

    def add(self, label: str, findings: list[Finding]) -> None:
        for colour, finding in zip(("red", "green", "blue") if len(findings) > 1 else [""], findings):
            self._planes.setdefault(f"{label} {colour}".strip(), []).append(finding)

    def estimate(self) -> NoiseEstimate:
        return NoiseEstimate({label: over_planes(findings) for label, findings in self._planes.items()})
