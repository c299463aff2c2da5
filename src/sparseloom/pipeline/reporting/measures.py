"""How each measure is headed and printed. One of the user's own goes by its name."""

from collections.abc import Iterable
from typing import NamedTuple


class Measure(NamedTuple):
    label: str
    style: str = "#.4g"


INPUT, SECONDS, LEARNING, HIDDEN = "input_psnr", "seconds", "learning_seconds", "hidden_psnr"
QUALITY = {
    "psnr": Measure("PSNR (dB)", ".2f"),
    "ssim": Measure("SSIM", ".4f"),
    "psnr_without_known": Measure("PSNR without known", ".2f"),
    HIDDEN: Measure("Hidden pixels (dB)", ".3f"),
    "residual_correlation": Measure("Residual correlation", ".4f"),
    "residual_std": Measure("Residual deviation", ".2f"),
}
TIMES = {LEARNING: Measure("Seconds to learn", ".2f"), SECONDS: Measure("Seconds an image", ".3f")}
RECOVERY = {
    "percent": Measure("Atoms recovered (%)", ".1f"),
    "error_db": Measure("Error (dB)", ".1f"),
    "seconds": Measure("Seconds", ".2f"),
}


def columns(names: Iterable[str]) -> dict[str, Measure]:
    """Ours, then the user's, then the times. The input's PSNR is no method's score."""
    given = dict.fromkeys(names)
    own = {name: Measure(name) for name in given if name not in {*QUALITY, *TIMES, INPUT}}
    return {name: measure for name, measure in (QUALITY | own | TIMES).items() if name in given}
