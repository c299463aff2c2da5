"""What one page's pixels mean, and how they are decoded."""

import json
import math
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC, TiffPage

from sparseloom.core.errors import InputError
from sparseloom.io.formats.tiff.directories import Directory
from sparseloom.io.stack import check_size

ORIENTATION, NO_DATA = 274, 42113
_JPEG = (COMPRESSION.OJPEG, COMPRESSION.JPEG, COMPRESSION.ALT_JPEG, COMPRESSION.JPEG_LOSSY)


def _is_ramp(table: np.ndarray) -> bool:
    straight = np.linspace(table[:, 0], table[:, -1], table.shape[1], axis=1)
    return bool(np.abs(table - straight).max() <= table.max() / 100)


class Page:
    """`stored` is the page as the file has it. The other attributes describe it once decoded."""

    def __init__(self, directory: Directory, stored: TiffPage) -> None:
        check_size(stored.imagedepth, stored.imagelength, stored.imagewidth, -(-stored.samplesperpixel // 4))
        self.directory, self.stored = directory, stored
        self.repeats = 1  # more, if this is the only header of a stack whose other planes follow its own
        self.is_empty = not math.prod(stored.shaped)
        self.is_mask = bool(stored.is_mask) or stored.photometric == PHOTOMETRIC.MASK
        self.orientation = int(stored.tags.valueof(ORIENTATION, 1))

    @cached_property
    def lookup(self) -> np.ndarray | None:
        """(stored value, 1 or 3), where stored values are not yet intensities: palettes, and depths under 8 bits."""
        page, file, bits = self.stored, self.stored.parent, self.stored.bitspersample
        if page.photometric == PHOTOMETRIC.PALETTE and page.colormap is not None and page.samplesperpixel == 1:
            table = page.colormap
            # In scientific files a palette is only a display table over intensities, and so is any ramp.
            if bits in (8, 16, 32) and (file.is_imagej or file.is_ome or file.is_lsm or file.is_stk or _is_ramp(table)):
                return None
            table = table[:1] if (table == table[:1]).all() else table
            return table.T if bits > 8 else (table.T >> (8 * int(table.max() > 255))).astype(np.uint8)
        if isinstance(bits, int) and bits < 8:
            return np.linspace(0, 255, 2**bits).round().astype(np.uint8)[:, None]
        return None

    @property
    def gains_colours(self) -> bool:
        return self.lookup is not None and self.lookup.shape[1] == 3

    @property
    def dtype(self) -> np.dtype:
        if self.stored.dtype is None:
            raise InputError(f"samples of {self.stored.bitspersample} bits in this format are not supported")
        return self.stored.dtype if self.lookup is None else self.lookup.dtype

    @property
    def shaped(self) -> tuple[int, ...]:
        """(separate samples, depth, height, width, interleaved samples)."""
        return (*self.stored.shaped[:4], 3) if self.gains_colours else self.stored.shaped

    @property
    def photometric(self) -> int:
        page = self.stored
        from_jpeg = page.photometric == PHOTOMETRIC.YCBCR and page.compression in _JPEG and page.shaped[4] == 3
        if self.gains_colours or from_jpeg:
            return PHOTOMETRIC.RGB
        looked_up = page.photometric == PHOTOMETRIC.PALETTE and self.lookup is not None
        return PHOTOMETRIC.MINISBLACK if looked_up else page.photometric

    @property
    def axes(self) -> str:
        """Of `stored.shape`. Samples are S only if they are a colour or a grey, with or without alpha."""
        page = self.stored
        colours = 3 if page.photometric in (PHOTOMETRIC.RGB, PHOTOMETRIC.YCBCR) else 1
        alpha = len(page.extrasamples) == 1 and page.extrasamples[0] != EXTRASAMPLE.UNSPECIFIED
        is_colour = page.samplesperpixel == colours + alpha and not page.parent.is_lsm
        return page.axes if is_colour else page.axes.replace("S", "C")

    @property
    def white_is_zero(self) -> bool:
        if self.photometric == PHOTOMETRIC.PALETTE and (table := self.stored.colormap) is not None:
            return bool(table[:, 0].sum() > table[:, -1].sum())
        return self.photometric == PHOTOMETRIC.MINISWHITE

    @property
    def no_data(self) -> float | None:
        try:
            declared = float(str(self.stored.tags.valueof(NO_DATA)).replace(",", "."))
        except ValueError:
            return None
        return declared if self.lookup is None else None

    @property
    def kind(self) -> tuple[Any, ...]:
        """Pages of one kind can be planes of one stack."""
        return self.stored.shape, self.shaped, self.axes, self.dtype, self.white_is_zero, self.orientation

    @cached_property
    def array_description(self) -> dict[str, Any]:
        """The shape, and perhaps the axes, that tifffile notes on the first page of an array."""
        try:
            described = json.loads(self.stored.shaped_description or "")
        except ValueError:
            return {}
        shape = described.get("shape") if isinstance(described, dict) else None
        return described if isinstance(shape, list) and all(isinstance(side, int) for side in shape) else {}

    @property
    def is_raw(self) -> bool:
        """Whether the pixels lie in the file just as in memory."""
        page = self.stored
        return page.is_final and not page.is_tiled and page.dataoffsets[0] > 0

    def extents(self) -> list[tuple[int, int]]:
        """The offset and size of each piece of pixel data."""
        if self.is_empty:
            return []
        if self.is_raw:
            return [(self.stored.dataoffsets[0], self.stored.nbytes * self.repeats)]
        return list(zip(self.stored.dataoffsets, self.stored.databytecounts))

    def sheets(self) -> list["Sheet"]:
        return [Sheet(self, number) for number in range(self.repeats)]


class Sheet(NamedTuple):
    """One page's worth of pixels."""

    page: Page
    number: int

    def decoded(self) -> np.ndarray:
        stored, lookup = self.page.stored, self.page.lookup
        if self.number:
            file, offset = stored.parent, stored.dataoffsets[0] + self.number * stored.nbytes
            pixels = file.filehandle.read_array(file.byteorder + self.page.dtype.char, stored.size, offset)
        else:
            pixels = stored.asarray()
        if lookup is not None:
            pixels = lookup[pixels.view(np.uint8) if pixels.dtype == bool else pixels]
        return pixels.reshape(self.page.shaped)
