"""Smaller copies of a picture, which viewers show in its place until one zooms in."""

from collections.abc import Iterator
from itertools import groupby, pairwise

import numpy as np

from sparseloom.arrays.rounding import to_dtype
from sparseloom.io.formats.tiff.pages import Page, Sheet


def is_overview(small: Page, full: Page) -> bool:
    """The same samples, at one scale down and across. Slide labels and rendered thumbnails are not."""
    (*samples, height, width, colours), (*full_samples, full_height, full_width, full_colours) = (
        small.shaped,
        full.shaped,
    )
    same = (samples, colours, small.dtype) == (full_samples, full_colours, full.dtype)
    in_proportion = abs(height * full_width - width * full_height) <= full_height + full_width
    rendered = small.stored.parent.is_lsm  # in the channels' display colours
    return same and in_proportion and height <= full_height and width <= full_width and not rendered


def _originals(before: list[Sheet], after: list[Sheet], count: int, series_lengths: dict[Sheet, int]) -> list[Sheet]:
    """A level holds one picture, or all of a series, or all since the last level. Anything else is not guessed at."""
    if not before:
        return after[:1] if count == 1 else []
    return before[-count:] if count <= len(before) and count in (1, len(before), series_lengths[before[-1]]) else []


def in_chain(pages: list[Page], series_lengths: dict[Sheet, int]) -> Iterator[tuple[Sheet, Sheet]]:
    """Pairs of a picture and its overview, among pages that follow each other. `series_lengths` has each picture."""
    sheets = [sheet for page in pages for sheet in page.sheets()]
    pictures, before = [sheet for sheet in sheets if sheet in series_lengths], []
    for level, group in groupby(sheets, lambda sheet: None if sheet in series_lengths else sheet.page.shaped):
        run = list(group)
        if level is None:
            before = run
            continue
        for full, small in zip(_originals(before, pictures, len(run), series_lengths), run):
            if is_overview(small.page, full.page):
                yield full, small


def shrunk(pixels: np.ndarray, size: tuple[int, ...], no_data: float | None) -> np.ndarray:
    """The mean of the pixels with data under each new one, for (..., height, width, samples)."""
    rows, columns = (np.arange(new + 1) * old // new for new, old in zip(size, pixels.shape[-3:-1]))
    out = np.empty((*pixels.shape[:-3], *size, pixels.shape[-1]), pixels.dtype)
    for row, (top, bottom) in enumerate(pairwise(rows)):
        band = pixels[..., top:bottom, :, :]
        valid = np.isfinite(band) & (True if no_data is None else band != no_data)
        sums, counts = (
            np.add.reduceat(values.sum(axis=-3, dtype=np.float64, where=valid), columns[:-1], axis=-2)
            for values in (band, valid)
        )
        means = to_dtype(sums / np.maximum(counts, 1), pixels.dtype)
        out[..., row, :, :] = np.where(counts > 0, means, band[..., 0, :, :][..., columns[:-1], :])
    return out
