"""Where the bytes of a TIFF go. All are written through a Python file, which raises when the disk is full."""

import struct
from collections.abc import Sequence
from typing import BinaryIO

from tifffile import DATATYPE

from sparseloom.core.errors import InputError
from sparseloom.io.formats.tiff.directories import FORMATS, Directory, Structure, Tag

COPY_BYTES = 2**24
SPARE_TAGS = 8  # room in a new directory for those that describe new pixels


class Output:
    """Begins as a copy of the source, or afresh from its tags. Pixels are added, and `finish` writes directories."""

    def __init__(self, source: Structure, file: BinaryIO, big: bool) -> None:
        self.source, self.file, self.end = source, file, 0
        order = source.format.byteorder
        self._magic, self.format = next(
            (magic, each) for magic, each in FORMATS.items() if (each.byteorder, each.is_bigtiff) == (order, big)
        )
        self._tables: dict[int, tuple[int, int]] = {}  # by a directory's old offset: its new one, and room in tags

    def write(self, offset: int, data: bytes | memoryview) -> None:
        self.file.seek(offset)
        self.file.write(data)

    def reserve(self, size: int, alignment: int = 2) -> int:
        offset = -(-self.end // alignment) * alignment
        self.end = offset + size
        return offset

    def append(self, data: bytes) -> int:
        self.write(offset := self.reserve(len(data)), data)
        return offset

    def copy(self, start: int, size: int, to: int) -> None:
        for done in range(0, size, COPY_BYTES):
            self.write(to + done, self.source.read(start + done, min(COPY_BYTES, size - done)))

    def begin_as_copy(self, left_out: list[tuple[int, int]]) -> None:
        """Everything keeps its offset. `left_out` has the offsets and sizes of what is to be replaced."""
        start = 0
        for offset, size in [*sorted(left_out), (self.source.size, 0)]:
            self.copy(start, offset - start, start)
            start = max(start, offset + size)
        self.end = self.source.size
        self._tables = {old: (old, each.room) for old, each in self.source.directories.items()}

    def begin_afresh(self, directories: list[Directory]) -> None:
        self.append(self._magic + struct.pack(self.format.byteorder + "HH", 8, 0) + bytes(8))
        for directory in directories:
            self._reserve_table(directory, len(directory.tags) + SPARE_TAGS)
            directory.tags = [self._placed(tag._replace(value=self.source.value(tag))) for tag in directory.tags]

    def put_offsets(self, directory: Directory, code: int, numbers: Sequence[int], kind: int = DATATYPE.LONG) -> None:
        wide = DATATYPE.IFD8 if kind in (DATATYPE.IFD, DATATYPE.IFD8) else DATATYPE.LONG8
        directory.put(code, wide if self.format.is_bigtiff else kind, [self._checked(number) for number in numbers])

    def _checked(self, offset: int) -> int:
        if offset >> 8 * self.format.offsetsize:
            raise InputError("the result would pass 4 GB, which its kind of TIFF cannot: convert it to BigTIFF first")
        return offset

    def _reserve_table(self, directory: Directory, room: int) -> None:
        size = self.format.tagnosize + room * self.format.tagsize + self.format.offsetsize
        self._tables[directory.offset] = self.reserve(size), room

    def _placed(self, tag: Tag) -> Tag:
        """With a value that is too long for the directory written to the file."""
        if isinstance(tag.value, bytes) and tag.size > self.format.offsetsize:
            return tag._replace(value=self.append(tag.value))
        return tag

    def _offset(self, offset: int) -> bytes:
        return struct.pack(self.format.offsetformat, self._checked(offset))

    def _moved(self, old: int) -> int:
        return self._tables.get(old, (0, 0))[0]

    def _entry(self, tag: Tag) -> bytes:
        value = self._placed(tag).value
        field = value if isinstance(value, bytes) else self._offset(value)
        return struct.pack(self.format.tagheaderformat, tag.code, tag.kind, tag.length, field)

    def finish(self) -> None:
        directories = [self.source.directories[old] for old in self._tables]
        for directory in directories:
            if len(directory.tags) > self._tables[directory.offset][1]:
                self._reserve_table(directory, len(directory.tags))
        for directory in directories:
            for tag in list(directory.tags):
                old = directory.children.get(tag.code, ())
                if (new := tuple(map(self._moved, old))) != old:
                    self.put_offsets(directory, tag.code, new, tag.kind)
            table = struct.pack(self.format.tagnoformat, len(directory.tags))
            table += b"".join(map(self._entry, directory.tags))
            # A block that left its link out is followed by other data, which a copy must keep.
            unlinked = not directory.next and self._tables[directory.offset] == (directory.offset, len(directory.tags))
            link = b"" if unlinked else self._offset(self._moved(directory.next))
            self.write(self._moved(directory.offset), table + link)
        self.write(self.format.offsetsize, self._offset(self._moved(self.source.chain[0].offset)))
        self.file.truncate(self.end)
