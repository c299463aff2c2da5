"""Figures of atoms, curves and restored images."""

import io
import math
import textwrap
from typing import Any

import matplotlib
import numpy as np
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

# Publishers ask for TrueType fonts in a PDF.
matplotlib.rcParams.update({"text.parse_math": False, "font.size": 10, "axes.titlesize": 10, "pdf.fonttype": 42})

ZOOM_SIDE = 80
LABELS = {
    "error_db": "training error (dB)",
    "validation_psnr": "validation PSNR (dB)",
    "validation_error": "validation error",
}


def encoded(figure: Figure, kind: str) -> bytes:
    """As a `png`, `svg` or `pdf` file."""
    buffer, options = io.BytesIO(), {"pil_kwargs": {"compress_level": 3}} if kind == "png" else {}
    figure.savefig(buffer, format=kind, dpi=110, **options)  # type: ignore[arg-type]
    figure.set_layout_engine("none")  # it is laid out, so another kind need not wait for that
    return buffer.getvalue()


def _show(axes: Any, picture: np.ndarray, title: str, limits: tuple[float, float], sharp: bool = False) -> None:
    unit = np.clip((picture - limits[0]) / (limits[1] - limits[0] or 1), 0, 1)
    axes.imshow(unit, cmap="gray", vmin=0, vmax=1, interpolation="nearest" if sharp else "auto")
    axes.set_title(title)
    axes.set_axis_off()


def _mosaic(patches: np.ndarray) -> np.ndarray:
    count, size, _, channels = patches.shape
    columns = math.ceil(math.sqrt(count))
    cells = np.ones((-(-count // columns) * columns, size + 1, size + 1, channels))
    cells[:count, :size, :size] = patches / np.maximum(np.abs(patches).max(axis=(1, 2, 3), keepdims=True), 1e-30)
    grid = cells.reshape(-1, columns, size + 1, size + 1, channels).swapaxes(1, 2)
    return grid.reshape(-1, columns * (size + 1), channels)[:-1, :-1]


def draw_banks(banks: dict[str, np.ndarray]) -> Figure:
    """Side by side, each (count, size, size, channels), with every atom at full contrast."""
    figure = Figure((4.2 * len(banks), 4.5), layout="constrained")
    for axes, (title, patches) in zip(figure.subplots(1, len(banks), squeeze=False)[0], banks.items()):
        _show(axes, _mosaic(patches), title, (-1, 1), sharp=True)
    return figure


def draw_curves(curves: dict[str, list[dict[str, float]]]) -> Figure:
    """Dictionaries share a panel, and each network has its own."""
    panels: dict[tuple[str, str], list[str]] = {}
    for name, points in curves.items():
        measure = next(key for key in LABELS if key in points[0])
        panels.setdefault(("dictionaries" if measure == "error_db" else name, measure), []).append(name)
    figure = Figure((4.2 * len(panels), 3.3), layout="constrained")
    for axes, ((title, measure), names) in zip(figure.subplots(1, len(panels), squeeze=False)[0], panels.items()):
        for name in names:
            axes.plot(*zip(*((point["step"], point[measure]) for point in curves[name])), ".-", label=name)
        axes.set(
            title=title,
            xlabel="pass over all patches" if measure == "error_db" else "step",
            ylabel=LABELS[measure],
        )
        axes.grid(alpha=0.3)
        axes.locator_params(axis="x", integer=True, nbins=5)
        if measure == "error_db":
            axes.legend()
    return figure


def _busiest(picture: np.ndarray, side: int) -> tuple[int, int]:
    corners = [(y, x) for y in range(0, len(picture) - side + 1, 16) for x in range(0, picture.shape[1] - side + 1, 16)]
    coarse = picture[::2, ::2]
    detail = np.abs(np.diff(coarse, axis=0, prepend=coarse[:1])) + np.abs(
        np.diff(coarse, axis=1, prepend=coarse[:, :1])
    )
    return max(
        corners,
        key=lambda at: detail[at[0] // 2 : (at[0] + side) // 2, at[1] // 2 : (at[1] + side) // 2].sum(),
    )


def draw_comparison(title: str, pictures: dict[str, np.ndarray], limits: tuple[float, float]) -> Figure:
    """Whole pictures above, and the most detailed part of each below."""
    reference = pictures.get("clean", list(pictures.values())[-1])
    side = min(ZOOM_SIDE, *reference.shape[:2])
    (top, left), aspect = _busiest(reference, side), np.clip(len(reference) / reference.shape[1], 0.3, 1.6)
    figure = Figure((2.4 * len(pictures), 2.4 * (1 + aspect) + 0.7), layout="constrained")
    figure.suptitle(textwrap.fill(title, int(9 * figure.get_figwidth())))
    grid = figure.subplots(2, len(pictures), squeeze=False, height_ratios=[aspect, 1])
    for (whole, zoomed), (label, picture) in zip(grid.T, pictures.items()):
        _show(whole, picture, textwrap.fill(label, 24), limits)
        whole.add_patch(Rectangle((left - 0.5, top - 0.5), side, side, fill=False, color="tab:orange"))
        _show(zoomed, picture[top : top + side, left : left + side], "", limits, sharp=True)
    return figure


def draw_residuals(title: str, residuals: dict[str, tuple[np.ndarray, np.ndarray]]) -> Figure:
    """What each method removed, and its autocorrelation. Pure noise shows no shapes, and a single dot."""
    figure = Figure((3.2 * len(residuals) + 0.8, 6.6), layout="constrained")
    figure.suptitle(textwrap.fill(title, int(9 * figure.get_figwidth())))
    grid = figure.subplots(2, len(residuals), squeeze=False)
    for (above, below), (method, (residual, correlation)) in zip(grid.T, residuals.items()):
        _show(above, residual, textwrap.fill(f"removed by {method}", 30), (-3 * residual.std(), 3 * residual.std()))
        edge = len(correlation) / 2
        shown = below.imshow(correlation, cmap="RdBu_r", vmin=-0.3, vmax=0.3, extent=(-edge, edge, edge, -edge))
        below.set(title="autocorrelation", xlabel="shift (pixels)")
    figure.colorbar(shown, ax=grid[1].tolist(), shrink=0.8)
    return figure
