"""Put new pixels under a TIFF's own tags.

Pixels that take the same room as before go where they were, in a copy of the file. Otherwise the file is laid out
afresh, unless its metadata hold offsets that only their maker understands: then the new pixels follow the copy.
"""

import math
from itertools import pairwise
from typing import BinaryIO

import numpy as np

from sparseloom.io.formats.tiff import tags
from sparseloom.io.formats.tiff.contents import Contents
from sparseloom.io.formats.tiff.encoding import STRIPS, TILES, Encoding
from sparseloom.io.formats.tiff.output import Output
from sparseloom.io.formats.tiff.pages import Page, Sheet

CLASSIC_BYTES = 3.9e9  # what a TIFF with 32-bit offsets can safely hold
# Olympus SIS, MetaMorph, FluoView, Zeiss LSM, a camera's maker note, TVIPS and DNG's private data.
TAGS_WITH_OFFSETS = {33560, 33628, 33629, 34361, 34412, 37500, 37706, 50740}
SCANIMAGE_HEADER = bytes([1, 3, 3, 7])  # starts a block of metadata after the BigTIFF header
OLD_JPEG_STREAM = 513


def _is_anchored(contents: Contents) -> bool:
    structure = contents.structure
    codes = {tag.code for directory in structure.directories.values() for tag in directory.tags}
    return bool(codes & TAGS_WITH_OFFSETS) or structure.read(16, 4) == SCANIMAGE_HEADER


def _share_pixels(pages: list[Page]) -> bool:
    extents = sorted(extent for page in pages for extent in page.extents() if extent[1])
    return any(offset + size > following for (offset, size), (following, _) in pairwise(extents))


class Writer:
    def __init__(self, contents: Contents, file: BinaryIO, dtype: np.dtype | None) -> None:
        structure, source = contents.structure, contents.file
        dtypes = {page: dtype or page.dtype for page in contents.renewed}
        self._bytes = {page: math.prod(page.shaped) * each.itemsize for page, each in dtypes.items()}
        for page, each in dtypes.items():
            tags.describe_samples(structure, page, each)
        fitting = {page for page, each in dtypes.items() if page.is_raw and tags.keeps_samples(page, each)}
        fitting = set() if _share_pixels(contents.pages) else fitting
        as_copy = len(fitting) == len(dtypes) or _is_anchored(contents)
        too_large = not as_copy and not source.is_bigtiff and self._fresh_size(contents) > CLASSIC_BYTES
        # ImageJ cannot open BigTIFF. It reads a large stack from its first header alone.
        one_header = too_large and source.is_imagej and len(contents.series) == 1
        one_header = one_header and {sheet.page for sheet in contents.series[0].sheets} == set(contents.pages)
        self._output = Output(structure, file, source.is_bigtiff or (too_large and not one_header))
        # LSM states the sizes of compressed strips in a way of its own.
        self._encodings = {page: Encoding(page, each, one_header or source.is_lsm) for page, each in dtypes.items()}
        self._homes: dict[Page, int] = {}  # of raw pages, which ImageJ needs side by side
        if as_copy:
            self._output.begin_as_copy([extent for page in dtypes for extent in page.extents()])
            self._homes = {page: page.stored.dataoffsets[0] for page in fitting}
        unlisted = set(structure.chain[1:]) if one_header else set()
        if not as_copy:
            self._output.begin_afresh([each for each in structure.directories.values() if each not in unlisted])
        for page in contents.copied:
            self._copy(page, as_copy)
        if not as_copy:
            self._output.reserve(0, alignment=16)
        elif contents.pages[0].stored.is_scanimage:  # tifffile misses a last frame that ends with the file
            self._output.append(bytes(2))
        for page, encoding in self._encodings.items():
            if encoding.raw and page not in self._homes:
                self._settle(page, listed=page.directory not in unlisted)

    def _fresh_size(self, contents: Contents) -> int:
        tag_bytes = sum(tag.size + 20 for each in contents.structure.directories.values() for tag in each.tags)
        copied = sum(size for page in contents.copied for _, size in page.extents())
        return tag_bytes + copied + sum(size * page.repeats for page, size in self._bytes.items())

    def _copy(self, page: Page, stays: bool) -> None:
        extents = page.extents()
        offsets = [offset if stays or not size else self._output.reserve(size) for offset, size in extents]
        for (offset, size), to in zip(extents, offsets):
            self._output.copy(offset, size, to)  # also in a copy, as it may share bytes with a page that was left out
        if extents and not stays:
            if page.is_raw:
                offsets = [offset - extents[0][0] + offsets[0] for offset in page.stored.dataoffsets]
            code = next(code for code in (TILES[0], STRIPS[0], OLD_JPEG_STREAM) if code in page.stored.tags)
            self._output.put_offsets(page.directory, code, offsets)

    def _settle(self, page: Page, listed: bool) -> None:
        home = self._homes[page] = self._output.reserve(self._bytes[page] * page.repeats, alignment=1)
        if listed:
            layers = math.prod(page.shaped[:2])
            size = self._bytes[page] // layers
            self._list_segments(page, [(home + layer * size, size) for layer in range(layers)])

    def _list_segments(self, page: Page, extents: list[tuple[int, int]]) -> None:
        for code, numbers in zip(self._encodings[page].describe(), zip(*extents)):
            self._output.put_offsets(page.directory, code, numbers)

    def write(self, sheet: Sheet, pixels: np.ndarray) -> None:
        """`pixels` have the page's `shaped`. Sheets may come in any order."""
        page, encoding = sheet.page, self._encodings[sheet.page]
        tags.drop_exceeded_limits(page, pixels)
        if encoding.raw:
            data = np.ascontiguousarray(pixels, encoding.dtype).reshape(-1).view(np.uint8).data
            self._output.write(self._homes[page] + sheet.number * self._bytes[page], data)
        else:
            self._list_segments(page, [(self._output.append(data), len(data)) for data in encoding.segments(pixels)])

    def finish(self) -> None:
        self._output.finish()
