"""PNG and JPEG. libpng decodes the former, as Pillow drops the low byte of 16-bit colour."""

from collections.abc import Iterator
from pathlib import Path

import imagecodecs
import numpy as np
from PIL import ExifTags, Image

from sparseloom.errors import InputError
from sparseloom.image_formats.stack import Restore, Stack, check_size

JPEG_QUALITY = 98
KEPT_CHUNKS = {
    b"pHYs",
    b"sCAL",
    b"oFFs",
    b"gAMA",
    b"cHRM",
    b"sRGB",
    b"iCCP",
    b"cICP",
    b"eXIf",
    b"tEXt",
    b"zTXt",
    b"iTXt",
}
PNG_HEADER_BYTES = 33


def _open(path: Path) -> Image.Image:
    limit, Image.MAX_IMAGE_PIXELS = Image.MAX_IMAGE_PIXELS, None  # ours applies instead
    try:
        return Image.open(path, formats=["PNG", "JPEG"])
    finally:
        Image.MAX_IMAGE_PIXELS = limit


def read(path: Path, axes: str | None) -> Iterator[Stack]:
    with _open(path) as image:
        check_size(image.height, image.width)
        if image.format == "PNG" and getattr(image, "is_animated", False):
            raise InputError("an animated PNG is not supported: save its frames as a TIFF stack")
        pixels = imagecodecs.png_decode(path.read_bytes()) if image.format == "PNG" else np.array(image)
        own_axes = "YXC" if image.mode == "CMYK" else "YXS"[: pixels.ndim]
        yield Stack.of_array(pixels, own_axes, Image.Image.getexif(image).get(ExifTags.Base.Orientation, 1))


def _metadata_chunks(png: bytes) -> Iterator[bytes]:
    start = PNG_HEADER_BYTES
    while start < len(png):
        end = start + 12 + int.from_bytes(png[start : start + 4])
        if png[start + 4 : start + 8] in KEPT_CHUNKS:
            yield png[start:end]
        start = end


def rewrite(source: Path, target: Path, restore: Restore, axes: str | None, dtype: np.dtype | None, name: str) -> None:
    (stack,) = read(source, axes)
    if dtype is not None and dtype != stack.dtype:
        raise InputError(f"a PNG or JPEG cannot hold {dtype}: convert it to TIFF or .npy first")
    pixels = stack.restored(restore)
    with _open(source) as original:
        if original.format == "PNG":
            png, metadata = (
                bytes(imagecodecs.png_encode(pixels, level=3)),
                _metadata_chunks(source.read_bytes()),
            )
            target.write_bytes(b"".join([png[:PNG_HEADER_BYTES], *metadata, png[PNG_HEADER_BYTES:]]))
        else:
            kept = {key: original.info[key] for key in ("exif", "icc_profile", "dpi", "xmp") if key in original.info}
            image = Image.frombytes(original.mode, original.size, pixels.tobytes())
            image.save(target, "JPEG", quality=JPEG_QUALITY, subsampling=0, **kept)
