"""Which files are images, and which of those can be read."""

import os
import stat
from pathlib import Path
from typing import NamedTuple

from sparseloom.core.errors import InputError

KINDS = {".png": "PNG", ".jpg": "JPEG", ".jpeg": "JPEG", ".npy": "NumPy"}
KINDS |= dict.fromkeys((".tif", ".tiff", ".btf", ".tf2", ".tf8", ".lsm", ".stk"), "TIFF")

# How to convert the image formats that have no reader here.
_CONVERSIONS = {
    "convert it to OME-TIFF with Bio-Formats, in Fiji or as `bfconvert IN OUT.ome.tif`": (
        ".nd2 .czi .lif .lof .oib .oif .oir .vsi .zvi .ims .ics .dv .dm3 .dm4 .svs .ndpi .scn .qptiff .dcm .nrrd"
    ),
    'save `mrcfile.read("IN")` with `numpy.save`': ".mrc .mrcs .mrc.gz",
    'save `astropy.io.fits.getdata("IN")` with `numpy.save`': ".fits .fit .fts .fits.gz .fits.fz",
    'save `nibabel.load("IN").get_fdata()` with `numpy.save`': ".nii .nii.gz",
    "open its array with the zarr package, and save it with `tifffile.imwrite` or `numpy.save`": ".zarr .zarr.zip",
    "develop it to TIFF, as with `dcraw -4 -T IN`": ".dng .cr2 .cr3 .nef .arw .raf .orf .rw2",
    "convert it to PNG or TIFF, as with ImageMagick's `magick IN OUT.tif`": (
        ".bmp .gif .webp .heic .heif .avif .jp2 .jxl .exr .pgm .ppm .pnm .tga"
    ),
}
_ADVICE = {ending: advice for advice, endings in _CONVERSIONS.items() for ending in endings.split()}
ZARR_MARKS = ("zarr.json", ".zarray", ".zgroup")


class Survey(NamedTuple):
    """Paths are relative to the folder."""

    images: list[Path]
    unreadable: list[str]  # for each image that cannot be read: its path, why, and what to do
    others: list[Path]


def _foreign_ending(path: Path) -> str | None:
    if path.is_dir():
        is_zarr = path.suffix.lower() == ".zarr" or any(os.path.lexists(path / mark) for mark in ZARR_MARKS)
        return ".zarr" if is_zarr else None
    return next((ending for ending in _ADVICE if path.name.lower().endswith(ending)), None)


def why_unreadable(path: Path) -> str | None:
    """What is plain without opening the file, which for a pipe could wait for ever."""
    try:
        if ending := _foreign_ending(path):
            return f"{ending} images cannot be read: {_ADVICE[ending]}"
        if not stat.S_ISREG(path.stat().st_mode):
            return "not a regular file, but a pipe, a device or a folder"
    except OSError as error:
        return error.strerror
    return None if path.suffix.lower() in KINDS else f"not a supported kind of image ({', '.join(KINDS)})"


def _refuse(error: OSError) -> None:
    raise InputError(f"{error.filename}: {error.strerror}")


def survey(folder: Path) -> Survey:
    """All that is not hidden in a folder and its subfolders. A folder with no readable image is refused."""
    if _foreign_ending(folder):
        raise InputError(f"{folder}: {why_unreadable(folder)}")
    paths, seen = [], set()
    for parent, subfolders, names in os.walk(folder, followlinks=True, onerror=_refuse):
        seen.add(Path(parent).resolve())
        visible = [Path(parent, name) for name in sorted(subfolders) if not name.startswith((".", "__MACOSX"))]
        stores = list(filter(_foreign_ending, visible))
        subfolders[:] = [path.name for path in visible if path not in stores and path.resolve() not in seen]
        paths += [*stores, *(Path(parent, name) for name in names if not name.startswith("."))]
    found = Survey([], [], [])
    for path in sorted(paths):
        if path.suffix.lower() not in KINDS and not _foreign_ending(path):
            found.others.append(path.relative_to(folder))
        elif cause := why_unreadable(path):
            found.unreadable.append(f"{path}: {cause}")
        else:
            found.images.append(path.relative_to(folder))
    if not found.images:
        raise InputError(
            "\n".join([f"{folder} has no images of a supported kind ({', '.join(KINDS)})", *found.unreadable])
        )
    return found
