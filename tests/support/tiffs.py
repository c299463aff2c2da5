"""Rewriting TIFFs with a change that is easy to predict, and reading them back with tifffile alone."""

from pathlib import Path

import numpy as np
import tifffile

from sparseloom.io.formats.tiff import file as tiff
from sparseloom.io.images import rewrite_image

# Tags that say how and where pixels are stored.
STORAGE = {259, 273, 278, 279, 317, 324, 325, 330, 347, 530, 532}


def noise(*shape, dtype="u1"):
    return np.random.default_rng(0).integers(0, 100, shape).astype(dtype)


def add_one(source="in.tif", target="out.tif", axes=None, dtype=None):
    def restore(stack):
        return lambda index: stack[index].astype(dtype or stack.dtype) + 1

    rewrite_image(Path(source), Path(target), restore, axes, dtype)


def stacks(path="in.tif", axes=None):
    return [(stack.axes, stack.shape, stack.plane_shape) for stack in tiff.read(Path(path), axes)]


def page_tags(path, without=STORAGE):
    """Of each page and sub-page."""
    with tifffile.TiffFile(path, is_scanimage=False) as file:
        pages = [each for page in file.pages for each in (page, *(page.pages or ()))]
        return [[(tag.code, tag.value) for tag in page.tags if tag.code not in without] for page in pages]


def tag(path, code):
    with tifffile.TiffFile(path) as file:
        return file.pages[0].tags.valueof(code)
