"""Cut a page's pixels into strips or tiles, and compress them without loss."""

from collections.abc import Iterator

import numpy as np
from tifffile import COMPRESSION, DATATYPE, PREDICTOR, TIFF

from sparseloom.io.formats.tiff.pages import Page

COMPRESSION_TAG, ROWS_PER_STRIP, PREDICTOR_TAG, TILE_DEPTH = 259, 278, 317, 32998
STRIPS, TILES = (273, 279), (324, 325)  # the tags of their offsets and sizes
# Bit order, free space, the predictor, and the tables and options of fax, JPEG, LERC and NDPI.
CODEC_TAGS = (266, 288, 289, 292, 293, PREDICTOR_TAG, 347, *range(512, 522), 50674, 65426, 65432)
KEPT = (COMPRESSION.NONE, COMPRESSION.LZW, COMPRESSION.PACKBITS, COMPRESSION.ZSTD, COMPRESSION.DEFLATE)


class Encoding:
    """The page's own strips or tiles, compression and predictor, as far as those lose nothing. `raw` has none."""

    def __init__(self, page: Page, dtype: np.dtype, raw: bool) -> None:
        stored = page.stored
        self.page, self.dtype = page, dtype.newbyteorder(page.directory.byteorder)  # type: ignore[arg-type]
        self.raw = raw or (stored.compression == COMPRESSION.NONE and not stored.is_tiled)
        self.tiled = stored.is_tiled and not self.raw
        self.rows = stored.imagelength if self.raw else stored.tilelength or stored.rowsperstrip or stored.imagelength
        self.columns = stored.tilewidth if self.tiled else stored.imagewidth
        self.compression: int = stored.compression if stored.compression in KEPT else COMPRESSION.ADOBE_DEFLATE
        if self.raw:
            self.compression = COMPRESSION.NONE
        self.predictor: int = PREDICTOR.NONE
        if stored.predictor != PREDICTOR.NONE and self.compression not in (COMPRESSION.NONE, COMPRESSION.PACKBITS):
            self.predictor = PREDICTOR.FLOATINGPOINT if dtype.kind == "f" else PREDICTOR.HORIZONTAL

    def segments(self, pixels: np.ndarray) -> Iterator[bytes]:
        options = {"axis": -2} if self.compression == COMPRESSION.PACKBITS else {}  # which packs each row apart
        for layer in pixels.reshape(-1, *pixels.shape[-3:]):
            for top in range(0, layer.shape[0], self.rows):
                for left in range(0, layer.shape[1], self.columns):
                    part = layer[top : top + self.rows, left : left + self.columns]
                    if self.tiled:
                        part = np.pad(part, [(0, self.rows - len(part)), (0, self.columns - part.shape[1]), (0, 0)])
                    part = TIFF.PREDICTORS[self.predictor](np.ascontiguousarray(part, self.dtype), axis=-2)
                    yield bytes(TIFF.COMPRESSORS[self.compression](part, **options))

    def describe(self) -> tuple[int, int]:
        """Set the page's tags, and return the codes of the two that must say where its segments lie."""
        directory = self.page.directory
        directory.drop((*CODEC_TAGS, *STRIPS, *TILES))
        directory.put(COMPRESSION_TAG, DATATYPE.SHORT, [self.compression])
        if self.predictor != PREDICTOR.NONE:
            directory.put(PREDICTOR_TAG, DATATYPE.SHORT, [self.predictor])
        if not self.tiled:
            directory.drop((322, 323, TILE_DEPTH))
            directory.put(ROWS_PER_STRIP, DATATYPE.LONG, [self.rows])
        elif self.page.stored.tiledepth > 1:
            directory.put(TILE_DEPTH, DATATYPE.LONG, [1])
        return TILES if self.tiled else STRIPS
