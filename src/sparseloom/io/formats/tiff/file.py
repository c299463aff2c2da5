"""TIFF. tifffile decodes the pixels. The output is the input's own directories around new pixels, so that every
tag, known or not, stays on its page unless it is no longer true.
"""

import logging
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from sparseloom.core.errors import InputError
from sparseloom.core.files import open_checked
from sparseloom.io.formats.tiff import ome
from sparseloom.io.formats.tiff.contents import opened
from sparseloom.io.formats.tiff.overviews import shrunk
from sparseloom.io.formats.tiff.writer import Writer
from sparseloom.io.stack import Restore, Stack

_log = logging.getLogger(__name__)


def read(path: Path, axes: str | None) -> Iterator[Stack]:
    """Overviews, thumbnails and masks are left out."""
    with opened(path, axes) as contents:
        for series in contents.series:
            yield series.stack()


def rewrite(source: Path, target: Path, restore: Restore, axes: str | None, dtype: np.dtype | None, name: str) -> None:
    with opened(source, axes) as contents, open_checked(target) as file:
        changed = dtype is not None and any(series.page.dtype != dtype for series in contents.series)
        if changed and (contents.file.is_lsm or contents.file.is_stk):
            raise InputError(f"an LSM or STK file cannot hold {dtype}: convert it to OME-TIFF first")
        ome.update(contents.structure, source.name, name, dtype if changed else None)
        if contents.previews and not contents.file.is_lsm:  # where each plane has one, which no program analyses
            _log.warning(f"{source}: {len(contents.previews)} thumbnail(s) or label(s) are copied as they are")
        writer = Writer(contents, file, dtype)
        for series in contents.series:
            stack = series.stack()
            stack.mention_alpha(source)
            blocks = stack.restored_blocks(restore, dtype)
            pictures = (pixels for block in blocks for pixels in block.reshape(-1, *series.page.shaped))
            for sheet, pixels in zip(series.sheets, pictures, strict=True):
                writer.write(sheet, pixels)
                for overview in contents.overviews.get(sheet, []):
                    writer.write(overview, shrunk(pixels, overview.page.shaped[2:4], sheet.page.no_data))
        writer.finish()
