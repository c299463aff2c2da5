"""TIFFs of random layout, series and tags come back the same but for their pixels; cut short, they are refused."""

import os
from pathlib import Path

import numpy as np
import pytest
import tifffile
from support.tiffs import STORAGE, add_one, page_tags, stacks

from sparseloom.core.errors import InputError

SAMPLE_TAGS = {258, 339}


def pick(random, *choices):
    return choices[random.integers(len(choices))]


def random_tags(random):
    text = "".join(random.choice(list("abc =\r\n5"), random.integers(1, 40))) + "."
    choices = [("s", 0, text), ("B", 7, random.bytes(7)), ("H", 1, 7), ("d", 2, (0.5, -1e9)), ("2I", 1, (1, 3))]
    codes = random.choice(np.arange(60000, 60100), random.integers(4), replace=False)
    return [(int(code), *pick(random, *choices), pick(random, True, False)) for code in codes]


def write_series(random, file, flavour):
    """Returns its pixels, and the stack that it should be read as."""
    height, width = (int(side) for side in random.integers(20, 38, 2))
    leading = pick(random, "", "Z", "TZ", "TC", "TZC") if flavour != "plain" else pick(random, "", "Q")
    lengths = tuple(int(side) for side in random.integers(2, 4, len(leading)))
    own = pick(random, "YX", "YX", "YXS", "YXS" if flavour == "imagej" else "SYX")
    dtypes = ("u1", "u2", "f4") if flavour == "imagej" else ("u1", "u2", "i2", "i4", "f4", "f8")
    dtype = "u1" if flavour == "imagej" and "S" in own else pick(random, *dtypes)
    pixels = random.integers(0, 100, lengths + tuple({"Y": height, "X": width, "S": 3}[each] for each in own))
    options = {
        "photometric": "rgb" if "S" in own else "minisblack",
        "planarconfig": {"YX": None, "YXS": "contig", "SYX": "separate"}[own],
        "metadata": None if flavour == "plain" else {"axes": leading + own},
        "resolution": (int(random.integers(1, 999)), 2.5),
        "extratags": random_tags(random),
    }
    storage = pick(random, "raw", "strips", "tiles", "one header")
    if storage == "one header" and flavour in ("shaped", "imagej"):
        options["truncate"] = True
    elif storage in ("strips", "tiles"):
        options["compression"] = pick(random, None, "lzw", "zlib", "zstd", "packbits", "lzma")
        options["predictor"] = options["compression"] in ("lzw", "zlib") and pick(random, True, False)
        options |= {"tile": (32, 16)} if storage == "tiles" else {"rowsperstrip": int(random.integers(3, 40))}
    file.write(pixels.astype(dtype), **options)
    return pixels.astype(dtype), (leading, lengths, (height, width, 3 if "S" in own else 1))


def write_file(random):
    flavour = pick(random, "shaped", "shaped", "plain", "ome", "imagej")
    options = {"bigtiff": flavour != "imagej" and pick(random, False, True), "byteorder": pick(random, "<", ">")}
    count, written = 1 if flavour == "imagej" else random.integers(1, 4), []
    # One writer garbles a compressed series that follows one with a single header, so arrays are appended.
    for together in [1] * count if flavour == "shaped" else [count]:
        kind = {"ome": flavour == "ome", "imagej": flavour == "imagej", "append": bool(written)}
        with tifffile.TiffWriter("in.tif", **kind, **options) as file:
            written += [write_series(random, file, flavour) for _ in range(together)]
    return written


def read_back(path, arrays):
    """By pages, as tifffile's series pass over whatever follows a stack with a single header."""
    with tifffile.TiffFile(path) as file:
        pages = iter(file.pages)
        for array in arrays:
            first = next(pages)
            if len(file.pages) == 1 < array.size // first.size or '"truncated": true' in first.description:
                yield file.filehandle.read_array(file.byteorder + first.dtype.char, array.size, first.dataoffsets[0])
            else:
                rest = [next(pages) for _ in range(array.size // first.size - 1)]
                yield np.stack([page.asarray() for page in (first, *rest)]).ravel()
        assert next(pages, None) is None


def structure(path):
    with tifffile.TiffFile(path) as file:
        return file.is_bigtiff, file.byteorder, [(each.kind, each.axes, each.shape) for each in file.series]


@pytest.mark.parametrize("seed", range(60))
def test_only_the_pixels_change_or_the_file_is_refused(seed, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    random = np.random.default_rng(seed)
    arrays, expected = zip(*write_file(random))
    dtype = pick(random, None, None, np.float32)
    ignored = STORAGE | (SAMPLE_TAGS | {270} if dtype else set())
    before = structure("in.tif"), page_tags("in.tif", ignored)
    assert stacks() == list(expected)

    def check():
        add_one(dtype=dtype)
        np.testing.assert_equal((structure("out.tif"), page_tags("out.tif", ignored)), before)
        for array, written in zip(arrays, read_back("out.tif", arrays), strict=True):
            np.testing.assert_array_equal(written, array.ravel().astype(dtype or array.dtype) + 1, strict=True)
        Path("out.tif").unlink()

    check()
    size = Path("in.tif").stat().st_size
    cuts = {*random.integers(0, size, 6), *(size - random.integers(1, 200, 4)), random.integers(16)}
    for length in sorted(cuts, reverse=True):
        os.truncate("in.tif", length)
        try:
            check()  # only padding was lost
        except InputError as error:
            assert str(error).startswith(("in.tif: it is cut short", "in.tif: it is not a TIFF"))
            assert os.listdir() == ["in.tif"]  # noqa: PTH208
