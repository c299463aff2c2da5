"""Open a TIFF, check that it is whole, and give every page its role."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from tifffile import TiffFile, TiffPage

from sparseloom.core.errors import InputError
from sparseloom.io.formats.tiff import series
from sparseloom.io.formats.tiff.directories import Directory, Structure, cut_short
from sparseloom.io.formats.tiff.overviews import in_chain, is_overview
from sparseloom.io.formats.tiff.pages import Page, Sheet
from sparseloom.io.formats.tiff.series import Series


class Contents:
    """series: the pictures. overviews: those of each picture. previews: reduced pages that cannot be rebuilt."""

    def __init__(self, structure: Structure, file: TiffFile, axes: str | None) -> None:
        self.structure, self.file = structure, file
        chain = {each: self._page(each, number) for number, each in enumerate(structure.chain)}
        nested = {self._page(child, (1, 0)): chain[parent] for child, parent in structure.nested}
        self.pages = [*chain.values(), *nested]
        shown = [page for page in chain.values() if not page.is_mask and not page.is_empty]
        nested = {page: parent for page, parent in nested.items() if not page.is_mask and not page.is_empty}
        self.overviews: dict[Sheet, list[Sheet]] = {}
        for page, parent in list(nested.items()):
            smaller = page.stored.is_reduced or page.stored.size < parent.stored.size
            if smaller and not parent.stored.is_reduced and is_overview(page, parent):
                self.overviews.setdefault(Sheet(parent, 0), []).append(Sheet(page, 0))
                del nested[page]
        # A level that was saved on its own still carries the mark of one.
        every = [*shown, *nested]
        pictures = [page for page in every if not page.stored.is_reduced] or every
        if not pictures:
            raise InputError("it holds no picture")
        self.series = self._with_axes(self._series(shown, pictures), axes)
        lengths = {sheet: len(each.sheets) for each in self.series for sheet in each.sheets}
        for full, small in in_chain(shown, lengths):
            self.overviews.setdefault(full, []).append(small)
        renewed = {sheet.page for sheets in (lengths, *self.overviews.values()) for sheet in sheets}
        self.renewed = [page for page in self.pages if page in renewed]
        self.copied = [page for page in self.pages if page not in renewed]
        self.previews = [page for page in every if page not in renewed]
        if any(offset + size > structure.size for page in self.pages for offset, size in page.extents()):
            raise cut_short("some of its pixels are")

    def _page(self, directory: Directory, index: int | tuple[int, int]) -> Page:
        self.file.filehandle.seek(directory.offset)
        stored = TiffPage(self.file, index)
        if not stored.tags:
            stored.shaped = (0, 0, 0, 0, 0)
        elif self.file.is_lsm and isinstance(index, int):  # whose offsets and sizes tifffile corrects
            corrected = self.file.pages[index]
            stored.dataoffsets, stored.databytecounts = corrected.dataoffsets, corrected.databytecounts
        return Page(directory, stored)

    def _series(self, chain: list[Page], pictures: list[Page]) -> list[Series]:
        order = {page: number for number, page in enumerate(pictures)}
        by_offset = {page.directory.offset: page for page in pictures}
        found = list(series.ome_images(self.structure, self.file.filename, by_offset))
        found = found or [each for each in series.arrays(chain) if all(sheet.page in order for sheet in each.sheets)]
        if not found and not self.file.is_ome:
            found = list(series.hyperstack(self.file, pictures))
        claimed = {sheet.page for each in found for sheet in each.sheets}
        found += series.plain([page for page in pictures if page not in claimed])
        return sorted(found, key=lambda each: order[each.page])

    @staticmethod
    def _with_axes(found: list[Series], axes: str | None) -> list[Series]:
        """Stated axes hold for each series with as many. They must fit one, unless all are single pictures."""
        fitting = [axes is not None and len(each.shape) == len(axes) > 2 for each in found]
        applies = fitting if any(fitting) else [len(each.shape) > 2 for each in found]
        return [each.with_axes(axes if stated else None) for each, stated in zip(found, applies)]


@contextmanager
def opened(path: Path, axes: str | None) -> Iterator[Contents]:
    with path.open("rb") as raw:
        structure = Structure(raw)  # first, as tifffile would follow a loop of pages for ever
        # Left on, these make tifffile guess where pages lie, or open other files.
        with TiffFile(path, is_scanimage=False, is_shaped=False, is_mmstack=False, is_ndtiff=False) as file:
            yield Contents(structure, file, axes)
