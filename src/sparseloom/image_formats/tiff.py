"""TIFF, a page at a time. Descriptions are copied as they are, which keeps ImageJ and OME metadata whole."""

import json
import math
import struct
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import tifffile
from tifffile import COMPRESSION, PHOTOMETRIC, TiffFile

from sparseloom.axes import checked_axes, infer_axes
from sparseloom.errors import InputError
from sparseloom.image_formats.stack import Index, Restore, Stack, check_size

ORIENTATION = 274
# Make, model, orientation, position, artist, XMP, copyright, GeoTIFF, no-data value, and ImageJ's extras.
KEPT_TAGS = (
    271,
    272,
    ORIENTATION,
    286,
    287,
    315,
    700,
    33432,
    33550,
    33922,
    34264,
    34735,
    34736,
    34737,
    42113,
    50838,
    50839,
)
KEPT_COMPRESSIONS = (COMPRESSION.NONE, COMPRESSION.LZW, COMPRESSION.PACKBITS, COMPRESSION.ZSTD)


def _is_ramp(table: np.ndarray) -> bool:
    straight = np.linspace(table[:, 0], table[:, -1], table.shape[1], axis=1)
    return bool(np.abs(table - straight).max() <= table.max() / 100)


class _Run:
    """Consecutive pages of one layout and description."""

    def __init__(self, file: TiffFile, page: Any, axes: str | None) -> None:
        self.file, self.first, self.pages, self._stated_axes = file, page, [page], axes
        check_size(page.imagedepth, page.imagelength, page.imagewidth, -(-page.samplesperpixel // 4))
        # In scientific files a palette is only a display table over intensities, and so is any ramp.
        scientific = file.is_imagej or file.is_ome
        self.indexed = page.photometric == PHOTOMETRIC.PALETTE and not scientific and not _is_ramp(page.colormap)
        self.widened = self.indexed or page.bitspersample == 1
        self.shape = (*page.shape, 3) if self.indexed else page.shape
        self.dtype = np.dtype(np.uint8) if self.widened else page.dtype

    def accepts(self, page: Any) -> bool:
        return page.hash == self.first.hash and page.description in ("", self.first.description)

    @property
    def _series(self) -> Any:
        """The file's single series, if this run is all of it."""
        whole = len(self.pages) == len(self.file.pages) and len(self.file.series) == 1
        return self.file.series[0] if whole and not self.file.series[0].is_multifile else None

    @property
    def count(self) -> int:
        """ImageJ lists only the first page of a large stack."""
        truncated = self._series is not None and self._series.is_truncated
        return self._series.size // self.first.size if truncated else len(self.pages)

    def _decoded(self, at: Index) -> np.ndarray:
        page, number = self.first, sum(at)
        if number < len(self.pages):
            pixels = self.pages[number].asarray()
        else:
            self.file.filehandle.seek(page.dataoffsets[0] + number * page.nbytes)
            pixels = self.file.filehandle.read_array(self.file.byteorder + page.dtype.char, page.size).reshape(
                page.shape
            )
        if self.indexed:
            table = page.colormap.T >> (8 * (page.colormap.max() > 255))
            return table.astype(np.uint8)[pixels.astype(np.uint16)]
        return pixels * np.uint8(255) if self.widened else pixels

    def _page_axes(self) -> str:
        page = self.first
        if self.widened:
            return page.axes + "S" * self.indexed
        colours = 3 if page.photometric in (PHOTOMETRIC.RGB, PHOTOMETRIC.YCBCR) else 1
        alpha = len(page.extrasamples) == 1 and page.extrasamples[0] != tifffile.EXTRASAMPLE.UNSPECIFIED
        return page.axes if page.samplesperpixel == colours + alpha else page.axes.replace("S", "C")

    def _axes_across_pages(self) -> str | None:
        """The array's axes, if they are stated or its pages are not its pictures."""
        series = self._series
        if series is None or self.widened or series.ndim == 2:
            return None
        if self._stated_axes is not None:
            return checked_axes(self._stated_axes, series.shape)
        if series.kind == "shaped" and "Q" in series.axes and self.first.imagewidth <= 4 < self.count:
            return infer_axes(series.shape)
        named = series.kind == "shaped" and "Y" in series.axes and "X" in series.axes
        moved = named and series.shape[series.axes.index("Y") :][:2] != (
            self.first.imagelength,
            self.first.imagewidth,
        )
        return series.axes if moved else None

    def stack(self) -> Stack:
        if axes := self._axes_across_pages():
            check_size(*self._series.shape)
            return Stack.of_array(self._series.asarray(), axes)
        pages = (self.count,) * (self.count > 1)
        return Stack(
            "Q" * len(pages) + self._page_axes(),
            (*pages, *self.shape),
            self.dtype,
            self._decoded,
            len(pages),
            orientation=int(self.first.tags.valueof(ORIENTATION, 1)),
            white_is_zero=self.first.photometric == PHOTOMETRIC.MINISWHITE,
        )

    def _kept_tags(self) -> list[Any]:
        return [(*tag.astuple()[:4], tag.code != ORIENTATION) for tag in self.first.tags if tag.code in KEPT_TAGS]

    def write(self, writer: tifffile.TiffWriter, restore: Restore, dtype: np.dtype | None) -> None:
        page, blocks = self.first, self.stack().restored_blocks(restore, dtype)
        decoded_as_rgb = self.indexed or (page.photometric == PHOTOMETRIC.YCBCR and page.compression in (6, 7))
        # Beside a user's description, tifffile keeps the array's shape and axes in a second one.
        shaped = (
            json.loads(page.description1) if page.description1.startswith('{"shape"') and not self.widened else None
        )
        writer.write(
            (each for block in blocks for each in block.reshape(-1, *self.shape)),
            shape=shaped.pop("shape") if shaped else (self.count, *self.shape),
            dtype=dtype or self.dtype,
            photometric=PHOTOMETRIC.RGB if decoded_as_rgb else page.photometric,
            planarconfig=page.planarconfig if page.samplesperpixel > 1 else None,
            extrasamples=page.extrasamples or None,
            colormap=None if self.indexed else page.colormap,
            compression=page.compression if page.compression in KEPT_COMPRESSIONS else COMPRESSION.ADOBE_DEFLATE,
            description=None if self.indexed and page.is_shaped else page.description.encode() or None,
            resolution=tuple(page.tags.valueof(code, (1, 1)) for code in ("XResolution", "YResolution")),
            resolutionunit=page.resolutionunit,
            iccprofile=page.iccprofile,
            subfiletype=page.subfiletype,
            software=page.software.encode() or False,
            extratags=self._kept_tags(),
            metadata=shaped,
        )


def _points_onward(file: TiffFile, page: Any) -> bool:
    """tifffile only logs a broken chain of pages, and a shorter stack must not pass for the whole."""
    handle, layout = file.filehandle, file.tiff
    handle.seek(page.offset)
    (tags,) = struct.unpack(layout.tagnoformat, handle.read(layout.tagnosize))
    handle.seek(page.offset + layout.tagnosize + tags * layout.tagsize)
    return any(handle.read(layout.offsetsize))


def _runs(file: TiffFile, axes: str | None) -> list[_Run]:
    runs: list[_Run] = []
    for page in file.pages:
        if runs and runs[-1].accepts(page):
            runs[-1].pages.append(page)
        else:
            runs.append(_Run(file, page, axes))
    promised = (file.imagej_metadata or {}).get("images", 1)
    if file.shaped_metadata and runs:
        promised = math.prod(file.shaped_metadata[0]["shape"]) // runs[0].first.size
    if not runs or sum(run.count for run in runs) < promised or _points_onward(file, runs[-1].pages[-1]):
        raise InputError("it is cut short: some of its pages are missing")
    return runs


def read(path: Path, axes: str | None) -> Iterator[Stack]:
    """Thumbnails are left out."""
    with TiffFile(path) as file:
        for run in _runs(file, axes):
            if not run.first.is_reduced:
                yield run.stack()


def rewrite(source: Path, target: Path, restore: Restore, axes: str | None, dtype: np.dtype | None, name: str) -> None:
    with TiffFile(source) as file:
        runs = _runs(file, axes)
        big = file.is_bigtiff or sum(run.count * math.prod(run.shape) * run.dtype.itemsize for run in runs) > 3.9e9
        with tifffile.TiffWriter(target, bigtiff=big, byteorder=file.byteorder, ome=False) as writer:
            for run in runs:
                run.write(writer, (lambda stack: stack.__getitem__) if run.first.is_reduced else restore, dtype)
