"""The tags that new pixels make untrue. All others are left alone."""

import json
import re

import numpy as np
from tifffile import DATATYPE, PHOTOMETRIC, PLANARCONFIG, SAMPLEFORMAT

from sparseloom.io.formats.tiff.directories import DESCRIPTION, Structure
from sparseloom.io.formats.tiff.pages import NO_DATA, Page

BITS, PHOTOMETRIC_TAG, SAMPLES, PLANAR, COLOUR_MAP, SAMPLE_FORMAT = 258, 262, 277, 284, 320, 339
LOWEST, HIGHEST = (280, 340), (281, 341)
YCBCR_TAGS = (529, 530, 531, 532)
GDAL_METADATA = 42112
# Photoshop's layers, which it would show in place of the picture, and DNG's checksums.
OLD_PIXELS = (37724, 50972, 51111)
_STATISTICS = re.compile(rb'[ \t]*<Item name="STATISTICS_[^>]*>[^<]*</Item>\n?')
_SAMPLE_FORMATS = {"u": SAMPLEFORMAT.UINT, "i": SAMPLEFORMAT.INT, "f": SAMPLEFORMAT.IEEEFP}


def keeps_samples(page: Page, dtype: np.dtype) -> bool:
    stored = page.stored
    return page.lookup is None and stored.dtype == dtype and stored.bitspersample == 8 * dtype.itemsize


def describe_samples(structure: Structure, page: Page, dtype: np.dtype) -> None:
    """Make a page's tags fit its decoded pixels, as `dtype`."""
    directory, stored, photometric = page.directory, page.stored, page.photometric
    directory.drop(OLD_PIXELS)
    for tag, text in structure.texts(directory, GDAL_METADATA):
        if _STATISTICS.search(text):
            directory.put_text(tag, _STATISTICS.sub(b"", text))
    if not keeps_samples(page, dtype):
        samples = page.shaped[0] * page.shaped[4]
        directory.put(BITS, DATATYPE.SHORT, [8 * dtype.itemsize] * samples)
        directory.put(SAMPLE_FORMAT, DATATYPE.SHORT, [_SAMPLE_FORMATS[dtype.kind]] * samples)
        directory.drop(LOWEST + HIGHEST)
        if photometric == PHOTOMETRIC.PALETTE:  # ImageJ still finds the display table
            photometric = PHOTOMETRIC.MINISBLACK
        if page.lookup is not None or (stored.colormap is not None and stored.colormap.shape[1] != 256):
            directory.drop([COLOUR_MAP])
    if page.lookup is not None:
        directory.drop([NO_DATA])
    if photometric != stored.photometric:
        directory.put(PHOTOMETRIC_TAG, DATATYPE.SHORT, [photometric])
        directory.drop(YCBCR_TAGS)
    if page.gains_colours:
        directory.put(SAMPLES, DATATYPE.SHORT, [3])
        directory.put(PLANAR, DATATYPE.SHORT, [PLANARCONFIG.CONTIG])
        _add_colour_axis(structure, page)


def _add_colour_axis(structure: Structure, page: Page) -> None:
    if described := dict(page.array_description):
        described["shape"] = [*described["shape"], 3]
        if "axes" in described:
            described["axes"] += "S"
        for tag, text in structure.texts(page.directory, DESCRIPTION):
            if text.decode(errors="replace").strip() == page.stored.shaped_description:
                page.directory.put_text(tag, json.dumps(described).encode())


def drop_exceeded_limits(page: Page, pixels: np.ndarray) -> None:
    """Cameras state their bit depth as the highest value, so a limit stays for as long as it holds."""
    for code in LOWEST + HIGHEST:
        if (limit := page.stored.tags.valueof(code)) is not None:
            limits = np.frombuffer(limit, np.uint8) if isinstance(limit, bytes) else np.asarray(limit)
            if (pixels < limits.max() if code in LOWEST else pixels > limits.min()).any():
                page.directory.drop([code])
