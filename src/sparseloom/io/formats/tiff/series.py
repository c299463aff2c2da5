"""Which pages belong together, and along which axes."""

import math
import re
from collections.abc import Iterator
from itertools import groupby
from typing import NamedTuple

import numpy as np
from tifffile import TiffFile

from sparseloom.io.axes import checked_axes, infer_axes, outer_axes
from sparseloom.io.formats.tiff import ome
from sparseloom.io.formats.tiff.directories import Structure, cut_short
from sparseloom.io.formats.tiff.pages import Page, Sheet
from sparseloom.io.stack import Index, Stack, check_size

MOST_CHANNELS = 16  # pages no wider than this are doubted even in a file with no metadata
_SCANIMAGE_CHANNELS = re.compile(r"(numberOfChannelsSave|\.channels?Save) ?= ?(\[[^\]]*\]|\d+)")


class Series(NamedTuple):
    """Its sheets, one after another, are an array of `shape` in C order."""

    sheets: list[Sheet]
    shape: tuple[int, ...]
    axes: str | None  # None, if the pages may not be its pictures

    @property
    def page(self) -> Page:
        return self.sheets[0].page

    def with_axes(self, stated: str | None) -> "Series":
        return self._replace(axes=checked_axes(stated or self.axes, self.shape))

    def stack(self) -> Stack:
        page, shape, axes = self.page, self.shape, self.axes or infer_axes(self.shape)
        if page.gains_colours:
            shape, axes = (*shape, 3), axes.replace("S", "C") + "S"
        sheet_size = math.prod(page.shaped)
        outer = max(count for count in range(outer_axes(axes) + 1) if math.prod(shape[count:]) % sheet_size == 0)
        together = math.prod(shape[outer:]) // sheet_size
        if together > 1:
            check_size(*shape[outer:])

        def read_block(at: Index) -> np.ndarray:
            start = int(np.ravel_multi_index(at, shape[:outer])) * together if at else 0
            parts = [sheet.decoded() for sheet in self.sheets[start : start + together]]
            return (np.stack(parts) if together > 1 else parts[0]).reshape(shape[outer:])

        return Stack(
            axes,
            shape,
            page.dtype,
            read_block,
            outer,
            orientation=page.orientation,
            no_data=page.no_data,
            white_is_zero=page.white_is_zero,
        )


def _of_pages(pages: list[Page], axes: str, shape: tuple[int, ...]) -> Series:
    """Each sheet is a picture, at a position along `axes`."""
    long = [(letter, side) for letter, side in zip(axes.replace("I", "Q"), shape) if side > 1]
    return Series(
        [sheet for page in pages for sheet in page.sheets()],
        (*(side for _, side in long), *pages[0].stored.shape),
        "".join(letter for letter, _ in long) + pages[0].axes,
    )


def _alike(pages: list[Page]) -> bool:
    return len({page.kind for page in pages}) == 1


def _taken(pages: list[Page], count: int, single_header: bool) -> list[Page]:
    """The pages that hold the first `count` sheets, or none if the metadata that promise those are stale."""
    first, listed = pages[0], count <= len(pages)
    if count == 1 or (listed and not single_header and _alike(pages[:count])):
        return pages[:count]
    if first.is_raw:
        start = first.stored.dataoffsets[0]
        others = [page.directory.offset for page in pages] + [at for page in pages[1:] for at, _ in page.extents()]
        end = min([first.stored.parent.filehandle.size, *(offset for offset in others if offset > start)])
        if start + count * first.stored.nbytes <= end:
            first.repeats = count
            return [first]
    if listed and not single_header:
        return []
    raise cut_short("some of its pages are")


def _may_be_rows(count: int, height: int, width: int) -> bool:
    """tifffile stores an array of (height, width, channels) as a page for each row."""
    return count > 1 and (2 * width <= height or width <= 4 or count == height != width)


def _array_axes(page: Page, shape: tuple[int, ...]) -> str | None:
    named = str(page.array_description.get("axes", "")).upper()
    if len(named) == len(shape) and named.count("Y") == named.count("X") == 1 and named.count("S") <= 1:
        return named.replace("S", "C") if "S" in named and shape[named.index("S")] > 4 else named
    own = page.stored.shape
    for end in range(len(shape), len(own) - 1, -1):  # tifffile leaves trailing axes of length 1 out of its pages
        if shape[end - len(own) : end] == own and math.prod(shape[end:]) == 1:
            if len(own) == 2 < end == len(shape) and _may_be_rows(*shape[-3:]):
                return None
            return "Q" * (end - len(own)) + page.axes + "Q" * (len(shape) - end)
    return None


def arrays(pages: list[Page]) -> Iterator[Series]:
    """Those that tifffile wrote. Its own reader passes over what follows a stack with a single header."""
    start = 0
    while start < len(pages):
        page, taken = pages[start], []
        shape = tuple(page.array_description.get("shape", [0]))
        count, rest = divmod(math.prod(shape), page.stored.size)
        if count > 0 and not rest:
            taken = _taken(pages[start : start + count], count, bool(page.array_description.get("truncated")))
        if taken:
            yield Series([sheet for each in taken for sheet in each.sheets()], shape, _array_axes(page, shape))
        start += len(taken) or 1


def ome_images(structure: Structure, name: str, pages: dict[int, Page]) -> Iterator[Series]:
    """`pages` are the pictures by their offset. An image with gaps becomes a plain stack for each channel."""
    for axes, numbers in ome.images(structure, name):
        offsets = {position: structure.chain[number].offset for position, number in sorted(numbers.items())}
        held = {position: pages.pop(offset) for position, offset in offsets.items() if offset in pages}
        if not _alike(list(held.values())):
            continue
        shape = tuple(len(set(along)) for along in zip(*held))
        if math.prod(shape) == len(held):
            yield _of_pages(list(held.values()), axes, shape)
            continue
        for channel in sorted({position[axes.index("C")] for position in held}):
            own = [page for position, page in held.items() if position[axes.index("C")] == channel]
            yield _of_pages(own, "Q", (len(own),))


def hyperstack(file: TiffFile, pages: list[Page]) -> Iterator[Series]:
    """The one series of ImageJ and of the microscopes' own formats."""
    if not (file.is_imagej or file.is_lsm or file.is_stk or file.is_fluoview or file.is_sis):
        return
    series = file.series[0]
    shape: tuple[int, ...]
    if series.kind == "generic":  # tifffile found its metadata unfit, and said so only in its log
        axes, shape = "Q", ((file.imagej_metadata or {}).get("images", 1),)
        count = shape[0]
    else:
        axes, shape, count = series.axes, series.shape, series.size // pages[0].stored.size
    leading = [end for end in range(len(shape) + 1) if math.prod(shape[:end]) == count]
    if count > 1 and (taken := _taken(pages, count, file.is_stk)):
        own = axes[: leading[0]] if leading else "Y"
        yield _of_pages(taken, *(("Q", (count,)) if set(own) & set("YXS") else (own, shape[: leading[0]])))


def _scanimage_channels(page: Page) -> int:
    """ScanImage writes the channels of each frame as pages in turn. It lists them, or in version 3 counts them."""
    if not (found := _SCANIMAGE_CHANNELS.search(page.stored.description + page.stored.software)):
        return 1
    return max(int(found[2]) if found[1] == "numberOfChannelsSave" else len(re.findall(r"\d+", found[2])), 1)


def plain(pages: list[Page]) -> Iterator[Series]:
    """Pages that no metadata speak of: each run of one kind is a stack."""
    for _, group in groupby(pages, lambda page: (page.kind, str(page.no_data))):
        run = list(group)
        channels = _scanimage_channels(run[0])
        channels = 1 if len(run) % channels else channels
        series, own = _of_pages(run, "QC", (len(run) // channels, channels)), run[0].stored.shape
        doubtful = len(own) == 2 and own[1] <= MOST_CHANNELS and 2 * own[1] <= min(own[0], len(run))
        yield series._replace(axes=None) if doubtful else series
