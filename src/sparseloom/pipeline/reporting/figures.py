"""Figures of atoms, curves and restored images, as PNG bytes."""

import io
import math
from collections.abc import Sequence
from typing import Any

import matplotlib
import numpy as np
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

matplotlib.rcParams.update({"text.parse_math": False, "font.size": 10, "axes.titlesize": 10})

ZOOM_SIDE = 80
LABELS = {
    "error_db": "training error (dB)",
    "validation_psnr": "validation PSNR (dB)",
    "validation_error": "validation error",
}


def _png(figure: Figure) -> bytes:
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png", dpi=110, pil_kwargs={"compress_level": 3})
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


def draw_banks(banks: dict[str, np.ndarray]) -> bytes:
    """Side by side, each (count, size, size, channels), with every atom at full contrast."""
    figure = Figure((4.2 * len(banks), 4.5), layout="constrained")
    for axes, (title, patches) in zip(figure.subplots(1, len(banks), squeeze=False)[0], banks.items()):
        _show(axes, _mosaic(patches), title, (-1, 1), sharp=True)
    return _png(figure)


def draw_curves(curves: dict[str, list[dict[str, float]]]) -> bytes:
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
        if measure == "error_db":
            axes.legend()
    return _png(figure)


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


def draw_comparison(title: str, pictures: dict[str, np.ndarray], limits: tuple[float, float]) -> bytes:
    """Whole pictures above, and the most detailed part of each below."""
    reference = pictures.get("clean", list(pictures.values())[-1])
    side = min(ZOOM_SIDE, *reference.shape[:2])
    (top, left), aspect = _busiest(reference, side), np.clip(len(reference) / reference.shape[1], 0.3, 1.6)
    figure = Figure((2.4 * len(pictures), 2.4 * (1 + aspect) + 0.7), layout="constrained")
    figure.suptitle(title)
    grid = figure.subplots(2, len(pictures), squeeze=False, height_ratios=[aspect, 1])
    for (whole, zoomed), (label, picture) in zip(grid.T, pictures.items()):
        _show(whole, picture, label, limits)
        whole.add_patch(Rectangle((left - 0.5, top - 0.5), side, side, fill=False, color="tab:orange"))
        _show(zoomed, picture[top : top + side, left : left + side], "", limits, sharp=True)
    return _png(figure)


def draw_residuals(title: str, residuals: dict[str, tuple[np.ndarray, np.ndarray]]) -> bytes:
    """What each method removed, and its autocorrelation. Pure noise shows no shapes, and a single dot."""
    figure = Figure((3.2 * len(residuals) + 0.8, 6.6), layout="constrained")
    figure.suptitle(title)
    grid = figure.subplots(2, len(residuals), squeeze=False)
    for (above, below), (method, (residual, correlation)) in zip(grid.T, residuals.items()):
        _show(above, residual, f"removed by {method}", (-3 * residual.std(), 3 * residual.std()))
        edge = len(correlation) / 2
        shown = below.imshow(correlation, cmap="RdBu_r", vmin=-0.3, vmax=0.3, extent=(-edge, edge, edge, -edge))
        below.set(title="autocorrelation", xlabel="shift (pixels)")
    figure.colorbar(shown, ax=grid[1].tolist(), shrink=0.8)
    return _png(figure)


def draw_tradeoff(label: str, points: dict[str, Sequence[tuple[int, float, float, float]]]) -> bytes:
    """Quality against time. Each method has (rank, seconds to learn, seconds an image, quality) points."""
    figure = Figure((9, 3.3), layout="constrained")
    for column, (axes, name) in enumerate(zip(figure.subplots(1, 2, sharey=True), ("to learn", "for each image")), 1):
        for method, rows in points.items():
            axes.scatter([row[column] for row in rows], [row[3] for row in rows], label=method)
            for row in rows:
                axes.annotate(str(row[0]), (row[column], row[3]), xytext=(5, 2), textcoords="offset points", fontsize=8)
        axes.set(xlabel=f"seconds {name}", ylabel=label if column == 1 else "")
        axes.margins(0.12)
        axes.grid(alpha=0.3)
    figure.legend(*axes.get_legend_handles_labels(), loc="outside right center")
    return _png(figure)
