"""PNG and JPEG, told apart by content.

libpng decodes the former, as Pillow drops the low byte of 16-bit colour. Text is copied without being unpacked.
"""

import struct
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import imagecodecs
import numpy as np
from PIL import ExifTags, Image
from PIL.JpegImagePlugin import JpegImageFile

from sparseloom.core.errors import InputError
from sparseloom.core.files import open_checked
from sparseloom.io.stack import Restore, Stack, check_size

JPEG_QUALITY = 98
JPEG_SIGNATURE, PNG_SIGNATURE = b"\xff\xd8\xff", b"\x89PNG\r\n\x1a\n"
PNG_HEADER_BYTES = 33
TEXT_CHUNKS = {b"tEXt", b"zTXt", b"iTXt"}
KEPT_CHUNKS = {b"pHYs", b"sCAL", b"oFFs", b"gAMA", b"cHRM", b"sRGB", b"iCCP", b"cICP", b"eXIf", *TEXT_CHUNKS}


class _Chunk(NamedTuple):
    kind: bytes
    whole: bytes  # with its length, kind and checksum


def _is_png(path: Path) -> bool:
    with path.open("rb") as file:
        start = file.read(len(PNG_SIGNATURE))
    if not start.startswith((PNG_SIGNATURE, JPEG_SIGNATURE)):
        raise InputError("its content is neither PNG nor JPEG")
    return start == PNG_SIGNATURE


def _chunks(path: Path) -> Iterator[_Chunk]:
    png, start, kind = path.read_bytes(), len(PNG_SIGNATURE), b""
    while kind != b"IEND":
        end, kind = start + 12 + int.from_bytes(png[start : start + 4]), png[start + 4 : start + 8]
        if end > len(png):
            raise InputError("it is cut short")
        yield _Chunk(kind, png[start:end])
        start = end


def _read_png(path: Path) -> Stack:
    chunks, exif = [chunk for chunk in _chunks(path) if chunk.kind not in TEXT_CHUNKS], Image.Exif()
    width, height = struct.unpack_from(">II", chunks[0].whole, 8)
    check_size(height, width)
    for chunk in chunks:
        if chunk.kind == b"fdAT":
            raise InputError("an animated PNG is not supported: save its frames as a TIFF stack")
        if chunk.kind == b"eXIf":
            exif.load(chunk.whole[8:-4])
    pixels = imagecodecs.png_decode(b"".join([PNG_SIGNATURE, *(chunk.whole for chunk in chunks)]))
    return Stack.of_array(pixels, "YXS"[: pixels.ndim], exif.get(ExifTags.Base.Orientation, 1))


def _read_jpeg(path: Path) -> Stack:
    with JpegImageFile(path) as image:  # `Image.open` has a lower size limit than ours
        check_size(image.height, image.width)
        pixels = np.array(image)
        own_axes = "YXC" if image.mode == "CMYK" else "YXS"[: pixels.ndim]
        return Stack.of_array(pixels, own_axes, image.getexif().get(ExifTags.Base.Orientation, 1))


def read(path: Path, axes: str | None) -> Iterator[Stack]:
    yield _read_png(path) if _is_png(path) else _read_jpeg(path)


def rewrite(source: Path, target: Path, restore: Restore, axes: str | None, dtype: np.dtype | None, name: str) -> None:
    (stack,) = read(source, axes)
    if dtype is not None and dtype != stack.dtype:
        raise InputError(f"a PNG or JPEG cannot hold {dtype}: convert it to TIFF or .npy first")
    pixels = stack.restored(restore)
    with open_checked(target) as file:
        if not _is_png(source) and np.array_equal(pixels, stack.restored(lambda same: same.__getitem__)):
            file.write(source.read_bytes())  # encoding it again would lose a little
            return
        if _is_png(source):
            png = bytes(imagecodecs.png_encode(pixels, level=3))
            metadata = (chunk.whole for chunk in _chunks(source) if chunk.kind in KEPT_CHUNKS)
            file.writelines([png[:PNG_HEADER_BYTES], *metadata, png[PNG_HEADER_BYTES:]])
            return
        with JpegImageFile(source) as original:
            kept = {key: original.info[key] for key in ("exif", "icc_profile", "dpi", "xmp") if key in original.info}
            image = Image.frombytes(original.mode, original.size, pixels.tobytes())
        image.save(file, "JPEG", quality=JPEG_QUALITY, subsampling=0, **kept)
