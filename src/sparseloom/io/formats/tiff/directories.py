"""A TIFF's directories and tags, byte for byte. tifffile only logs damage here, and cannot write a directory back."""

import os
import struct
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import BinaryIO, NamedTuple

from tifffile import DATATYPE, TIFF, TiffFormat

from sparseloom.core.errors import InputError

DESCRIPTION, SUB_DIRECTORIES = 270, 330
METADATA_BLOCKS = (400, 34665, 34853, 40965)  # global parameters, EXIF, GPS and interoperability
MAX_TAGS = 4096
FORMATS = {b"II*\0": TIFF.CLASSIC_LE, b"MM\0*": TIFF.CLASSIC_BE, b"II+\0": TIFF.BIG_LE, b"MM\0+": TIFF.BIG_BE}
_ITEM_BYTES = {kind: struct.calcsize("<" + items) for kind, items in TIFF.DATA_FORMATS.items()}


def cut_short(what: str) -> InputError:
    return InputError(f"it is cut short or damaged: {what} missing")


class Tag(NamedTuple):
    code: int
    kind: int
    length: int  # in items
    value: bytes | int  # the value itself, or where in the file it lies

    @property
    def size(self) -> int:
        return self.length * _ITEM_BYTES.get(self.kind, 0)


@dataclass(eq=False)
class Directory:
    offset: int
    byteorder: str
    tags: list[Tag]  # a code may repeat
    room: int  # how many tags fit where it lies
    next: int
    children: dict[int, tuple[int, ...]]  # the directories that tags point to, by the tag's code

    def drop(self, codes: Iterable[int]) -> None:
        unwanted = set(codes)
        self.tags = [tag for tag in self.tags if tag.code not in unwanted]

    def put(self, code: int, kind: int, numbers: Sequence[int]) -> None:
        value = struct.pack(f"{self.byteorder}{len(numbers)}{TIFF.DATA_FORMATS[kind][1]}", *numbers)
        self.drop([code])
        self.tags = sorted([*self.tags, Tag(code, kind, len(numbers), value)], key=lambda tag: tag.code)

    def put_text(self, old: Tag, text: bytes) -> None:
        self.tags[self.tags.index(old)] = Tag(old.code, old.kind, len(text) + 1, text + b"\0")


class Structure:
    """Every directory that can be reached from the header, checked to lie whole within the file."""

    def __init__(self, file: BinaryIO) -> None:
        self.file, self.size = file, os.fstat(file.fileno()).st_size
        if (magic := file.read(4)) not in FORMATS:
            raise InputError("it is not a TIFF file")
        self.format: TiffFormat = FORMATS[magic]
        self.directories: dict[int, Directory] = {}
        offset = self._number(self.format.offsetformat, self.format.offsetsize)
        while offset:
            if offset in self.directories:
                raise InputError("it is damaged: its pages form a loop")
            offset = self._add(offset).next
        self.chain = list(self.directories.values())
        if not self.chain:
            raise cut_short("all of its pages are")
        self.nested: list[tuple[Directory, Directory]] = []  # sub-pages, each with the page that holds it
        for page in self.chain:
            self._add_descendants(page)

    def read(self, offset: int, size: int, what: str = "some of its pages or tags are") -> bytes:
        if offset + size > self.size:
            raise cut_short(what)
        self.file.seek(offset)
        return self.file.read(size)

    def value(self, tag: Tag) -> bytes:
        return tag.value if isinstance(tag.value, bytes) else self.read(tag.value, tag.size)

    def texts(self, directory: Directory, code: int) -> list[tuple[Tag, bytes]]:
        return [(tag, self.value(tag).rstrip(b"\0")) for tag in directory.tags if tag.code == code]

    def _number(self, layout: str, offset: int) -> int:
        return struct.unpack(layout, self.read(offset, struct.calcsize(layout)))[0]

    def _add(self, offset: int) -> Directory:
        layout = self.format
        count = self._number(layout.tagnoformat, offset)
        if count > MAX_TAGS:
            raise InputError(f"it is damaged: a page claims {count} tags")
        table = self.read(offset + layout.tagnosize, count * layout.tagsize)
        onward = self._number(layout.offsetformat, offset + layout.tagnosize + len(table))
        tags = [self._tag(Tag(*entry)) for entry in struct.iter_unpack(layout.tagheaderformat, table)]
        children = {tag.code: offsets for tag in tags if (offsets := self._pointed_to(tag))}
        self.directories[offset] = Directory(offset, layout.byteorder, tags, count, onward, children)
        return self.directories[offset]

    def _tag(self, entry: Tag) -> Tag:
        if entry.size <= self.format.offsetsize:
            return entry
        (offset,) = struct.unpack(self.format.offsetformat, self.value(entry))
        if offset + entry.size > self.size:
            raise cut_short(f"the end of its {TIFF.TAGS.get(entry.code, str(entry.code))} tag is")
        return entry._replace(value=offset)

    def _pointed_to(self, tag: Tag) -> tuple[int, ...]:
        known = tag.code == SUB_DIRECTORIES or (tag.code in METADATA_BLOCKS and tag.length == 1)
        if tag.kind not in (DATATYPE.IFD, DATATYPE.IFD8) and not (
            known and tag.kind in (DATATYPE.LONG, DATATYPE.LONG8)
        ):
            return ()
        layout = self.format
        items = f"{layout.byteorder}{tag.length}{TIFF.DATA_FORMATS[tag.kind][1]}"
        offsets = struct.unpack_from(items, self.value(tag))
        return offsets if tag.code == SUB_DIRECTORIES or all(map(self._is_directory, offsets)) else ()

    def _is_directory(self, offset: int) -> bool:
        """Editors often copy a pointer to EXIF data without the data."""
        layout = self.format
        count = self._number(layout.tagnoformat, offset)
        kind_at = offset + layout.tagnosize + 2
        return offset > 0 and 0 < count <= MAX_TAGS and self._number(layout.byteorder + "H", kind_at) in _ITEM_BYTES

    def _add_descendants(self, page: Directory) -> None:
        waiting = [page]
        for parent in waiting:
            for code, offsets in parent.children.items():
                for offset in offsets:
                    while offset and offset not in self.directories:
                        waiting.append(child := self._add(offset))
                        if code == SUB_DIRECTORIES:
                            self.nested.append((child, page))
                        else:
                            child.next = 0  # metadata blocks form no chain, and some leave the link out
                        offset = child.next
