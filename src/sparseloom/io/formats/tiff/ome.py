"""OME-XML: which plane each page is, and what a copy must say differently. The text is edited, never rewritten."""

import math
import re
from collections.abc import Iterator
from xml.etree import ElementTree
from xml.sax.saxutils import quoteattr

import numpy as np

from sparseloom.core.errors import InputError
from sparseloom.io.formats.tiff.directories import DESCRIPTION, Structure, Tag, cut_short

Position = tuple[int, ...]
_START = re.compile(rb"\s*(<\?xml[^>]*>\s*)?(<!--.*?-->\s*)?<(\w+:)?OME[\s>]", re.DOTALL)
_FILE_NAME = re.compile(rb"""(<(?:\w+:)?UUID\s[^>]*?FileName\s*=\s*)("[^"]*"|'[^']*')""")
_PIXELS = re.compile(rb"<(?:\w+:)?Pixels\s[^>]*>")
_TYPES = {"float32": "float", "float64": "double"}


def _descriptions(structure: Structure) -> Iterator[tuple[Tag, bytes, ElementTree.Element]]:
    for tag, text in structure.texts(structure.chain[0], DESCRIPTION):
        if _START.match(text):
            try:
                # A stray µ in another encoding is common, and is no reason to refuse the file.
                yield tag, text, ElementTree.fromstring(text.decode(errors="replace").strip())
            except ElementTree.ParseError as error:
                raise InputError(f"its OME-XML is cut short or damaged ({error})") from error


def _is_own(uuid: ElementTree.Element | None, root: ElementTree.Element, name: str) -> bool:
    return uuid is None or uuid.get("FileName") == name or (uuid.text or "").strip() == root.get("UUID")


def _stands_alone(root: ElementTree.Element) -> bool:
    """Whatever its name is now, a file that names only one file, and has no other identity, means itself."""
    files = {((uuid.text or "").strip(), uuid.get("FileName")) for uuid in root.iterfind(".//{*}TiffData/{*}UUID")}
    return len(files) <= 1 and root.get("UUID") is None


def images(structure: Structure, name: str) -> Iterator[tuple[str, dict[Position, int]]]:
    """For each image: its axes, such as TZC, and the number of the page at each position that this file holds."""
    for *_, root in _descriptions(structure):
        alone = _stands_alone(root)
        for pixels in root.iterfind("{*}Image/{*}Pixels"):
            axes = pixels.get("DimensionOrder", "XYCZT")[:1:-1]
            sizes = {letter: int(pixels.get(f"Size{letter}", 1)) for letter in axes}
            samples = [int(channel.get("SamplesPerPixel", 1)) for channel in pixels.iterfind("{*}Channel")]
            sizes["C"] = max(sizes["C"] // max([1, *samples]), 1)
            shape = list(sizes.values())
            pages: dict[Position, int] = {}
            for data in pixels.iterfind("{*}TiffData"):
                if alone or _is_own(data.find("{*}UUID"), root, name):
                    pages.update(_pages(data, axes, shape, len(structure.chain)))
            yield axes, pages


def _pages(data: ElementTree.Element, axes: str, shape: list[int], present: int) -> Iterator[tuple[Position, int]]:
    steps = [math.prod(shape[axis + 1 :]) for axis in range(len(axes))]
    start = sum(int(data.get(f"First{letter}", 0)) * step for letter, step in zip(axes, steps))
    first, unstated = int(data.get("IFD", 0)), 1 if "IFD" in data.attrib else min(present, math.prod(shape) - start)
    count = int(data.get("PlaneCount", data.get("NumPlanes", 0))) or unstated
    if first + count > present:
        raise cut_short("some of the pages that its OME-XML lists are")
    for number in range(count):
        outermost, rest = divmod(start + number, steps[0])
        yield (outermost, *divmod(rest, steps[1])), first + number


def _retyped(element: bytes, dtype: np.dtype) -> bytes:
    element = re.sub(rb"""\sSignificantBits\s*=\s*["']\d*["']""", b"", element)
    name = _TYPES.get(dtype.name, dtype.name).encode()
    return re.sub(rb"""(\s(?:Pixel)?Type\s*=\s*["'])\w*""", lambda match: match[1] + name, element)


def update(structure: Structure, old_name: str, name: str, dtype: np.dtype | None) -> None:
    """Readers follow the file name in the XML, which must not lead back to the input."""
    quoted = quoteattr(name).encode("ascii", "xmlcharrefreplace")
    for tag, text, root in list(_descriptions(structure)):
        own = all(_is_own(uuid, root, old_name) for uuid in root.iterfind(".//{*}TiffData/{*}UUID"))
        edited = text
        if (own or _stands_alone(root)) and root.find("{*}BinaryOnly") is None:
            edited = _FILE_NAME.sub(lambda match: match[1] + quoted, text)
        elif name != old_name:
            raise InputError(
                "it is one of a set of OME-TIFF files that refer to each other by name: "
                "restore their folder, or keep the name and choose another folder"
            )
        if dtype is not None:
            edited = _PIXELS.sub(lambda match: _retyped(match[0], dtype), edited)
        if edited != text:
            structure.chain[0].put_text(tag, edited)
