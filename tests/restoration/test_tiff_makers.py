"""TIFFs as particular programs and instruments write them."""

import os
import re
import struct
from pathlib import Path

import numpy as np
import pytest
import tifffile
from PIL import Image
from support.tiffs import add_one, noise, page_tags, stacks, tag

from sparseloom.core.errors import InputError
from sparseloom.io.formats.tiff import file as tiff
from sparseloom.io.formats.tiff import writer


@pytest.fixture(autouse=True)
def in_tmp_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write_ome(name, planes, uuid='UUID="urn:uuid:0"'):
    """`planes` has (file's number, its name, page, channel, time) for each."""
    data = "".join(
        f'<TiffData IFD="{page}" FirstC="{channel}" FirstT="{time}" PlaneCount="1">'
        f'<UUID FileName="{file}">urn:uuid:{number}</UUID></TiffData>'
        for number, file, page, channel, time in planes
    )
    sizes = 'SizeX="20" SizeY="24" SizeC="2" SizeZ="1" SizeT="3"'
    xml = (
        f'<?xml version="1.0"?><OME xmlns="http://www.openmicroscopy.org/Schemas/OME/2016-06" {uuid}><Image>'
        f'<Pixels DimensionOrder="XYCZT" Type="uint8" SignificantBits="8" {sizes}>{data}</Pixels></Image></OME>'
    )
    pixels = noise(sum(plane[0] == 0 for plane in planes), 24, 20)
    tifffile.imwrite(name, pixels, photometric="minisblack", metadata=None, description=xml)
    return pixels


@pytest.mark.parametrize(("named", "uuid"), [("in.tif", ""), ("in.tif", 'UUID="urn:uuid:0"'), ("older.tif", "")])
def test_a_renamed_ome_tiff_names_itself(named, uuid):
    pixels = write_ome("in.tif", [(0, named, page, page // 3, page % 3) for page in range(6)], uuid)
    (stack,) = [[plane[..., 0] for plane in stack] for stack in tiff.read(Path("in.tif"), None)]
    by_time = pixels.reshape(2, 3, 24, 20).swapaxes(0, 1)
    assert stacks() == [("TC", (3, 2), (24, 20, 1))] and (np.reshape(stack, by_time.shape) == by_time).all()
    add_one(target="é & co.tif", dtype=np.float32)
    xml = tag("é & co.tif", 270)
    assert set(re.findall('FileName="(.*?)"', xml)) == {"&#233; &amp; co.tif"}
    assert 'Type="float"' in xml and "SignificantBits" not in xml
    assert (tifffile.imread("é & co.tif") == by_time + 1).all()


def test_one_of_a_set_of_ome_tiffs_keeps_its_name():
    write_ome("in.tif", [(c, ("in.tif", "other.tif")[c], t, c, t) for c in range(2) for t in range(3)])
    assert stacks() == [("T", (3,), (24, 20, 1))]
    with pytest.raises(InputError, match="refer to each other by name"):
        add_one()
    add_one(target="out/in.tif")
    assert tag("out/in.tif", 270) == tag("in.tif", 270)


def test_an_acquisition_that_was_stopped_keeps_its_channels_apart():
    write_ome("in.tif", [(0, "in.tif", page, page % 2, page // 2) for page in range(5)])
    assert [shape for _, shape, _ in stacks()] == [(3,), (2,)]


def test_ome_xml_that_is_cut_or_lists_absent_pages_is_refused():
    write_ome("in.tif", [(0, "in.tif", page + 1, 0, page) for page in range(3)])
    with pytest.raises(InputError, match="cut short"):
        add_one()
    tifffile.tiffcomment("in.tif", tag("in.tif", 270)[:-40])
    with pytest.raises(InputError, match="OME-XML is cut short"):
        add_one()


@pytest.mark.parametrize("compression", [None, "zlib"])
def test_vendors_tags_stay_on_their_pages(compression):
    with tifffile.TiffWriter("in.tif") as file:
        for index, plane in enumerate(noise(3, 24, 20)):
            extra = [(34682, "s", 0, f"[Scan]\r\nPixelWidth={index}e-009\r\n"), (51123, "s", 0, f'{{"Z": {index}}}')]
            options = {"datetime": f"2020:01:02 03:04:0{index}", "compression": compression, "metadata": None}
            file.write(plane, extratags=extra, **options)
    add_one()
    assert page_tags("out.tif") == page_tags("in.tif") and stacks() == [("Q", (3,), (24, 20, 1))]


@pytest.mark.parametrize("dtype", [None, np.float32])
@pytest.mark.parametrize("maker_note", [False, True])
def test_exif_and_gps_blocks_are_kept(dtype, maker_note):
    exif = Image.Exif()
    exif[34665] = {33434: 0.25, 36867: "2020:01:02 03:04:05"} | ({37500: b"private"} if maker_note else {})
    exif[34853] = {1: "N", 2: (51.0, 30.0, 7.5)}
    Image.fromarray(noise(24, 20)).save("in.tif", exif=exif.tobytes())
    add_one(dtype=dtype)
    assert tag("in.tif", 34665)["ExposureTime"] == 0.25
    assert all(tag("out.tif", code) == tag("in.tif", code) for code in (34665, 34853))
    assert (np.array(Image.open("out.tif")) == noise(24, 20) + 1).all()
    assert Path("out.tif").read_bytes().find(b"private") == Path("in.tif").read_bytes().find(b"private")
    assert noise(24, 20).tobytes() not in Path("out.tif").read_bytes()


def test_tags_that_are_no_longer_true_go():
    scale, mean = '<Item name="SCALE" sample="0">0.01</Item>', '<Item name="STATISTICS_MEAN" sample="0">49</Item>'
    extra = [(42112, "s", 0, f"<GDALMetadata>{mean}{scale}</GDALMetadata>"), (37724, 7, 6, b"layers")]
    tifffile.imwrite("in.tif", noise(24, 20), extratags=[*extra, (280, "H", 1, 0), (281, "H", 1, 99)])
    add_one()
    assert tag("out.tif", 42112) == f"<GDALMetadata>{scale}</GDALMetadata>"
    assert [tag("out.tif", code) for code in (280, 281, 37724)] == [0, None, None]


@pytest.mark.parametrize("dtype", [None, np.float32])
def test_no_resolution_is_made_up(dtype):
    Image.fromarray(noise(24, 20)).save("in.tif")
    add_one(dtype=dtype)
    assert tag("out.tif", 282) is None and tag("out.tif", 296) is None
    tifffile.imwrite("in.tif", noise(24, 20))
    with tifffile.TiffFile("in.tif", mode="r+") as file:
        file.pages[0].tags[282].overwrite((0, 0))
    add_one(dtype=dtype)
    assert tag("out.tif", 282) == (0, 0)


@pytest.mark.parametrize("dtype", [None, np.float32])
def test_a_display_table_is_kept(dtype):
    table = np.outer([0, 256, 0], np.arange(256)).astype("u2")
    tifffile.imwrite("in.tif", noise(24, 20, dtype="u2"), imagej=True, colormap=table)
    add_one(dtype=dtype)
    assert (tag("out.tif", 320) == table).all() and (tifffile.imread("out.tif") == noise(24, 20) + 1).all()


@pytest.mark.parametrize("compression", [None, "zlib"])
def test_a_large_imagej_stack_has_one_header_and_other_files_become_bigtiff(compression, monkeypatch):
    monkeypatch.setattr(writer, "CLASSIC_BYTES", 5000)
    pixels = noise(3, 2, 25, 21)
    for imagej in (True, False):
        tifffile.imwrite("in.tif", pixels, imagej=imagej, compression=compression, metadata={"axes": "ZCYX"})
        add_one(dtype=np.float32)
        with tifffile.TiffFile("out.tif") as file:
            assert (file.is_bigtiff, len(file.pages)) == ((False, 1) if imagej else (True, 6))
            assert file.series[0].axes == "ZCYX" and (file.asarray() == pixels + 1).all()


@pytest.mark.parametrize(
    ("saved", "shape"),
    [
        ("", (12,)),
        ("state.acq.numberOfChannelsSave=2", (6, 2)),
        ("scanimage.SI.hChannels.channelSave = [1;2;4]", (4, 3)),
    ],
)
def test_a_scanimage_stack_is_one_stack(saved, shape):
    pixels = noise(12, 24, 20, dtype="i2")
    with tifffile.TiffWriter("in.tif") as file:
        for index, plane in enumerate(pixels):
            file.write(plane, description=f"state.configPath=x\r{saved}\rframe={index:03d}", metadata=None)
    add_one()
    assert stacks()[0][1] == shape and page_tags("out.tif") == page_tags("in.tif")
    assert (tifffile.imread("out.tif") == pixels + 1).all()


def test_a_metamorph_stack_keeps_the_calibration_that_its_tags_point_to():
    pixels = noise(4, 24, 20, dtype="u2")
    planes = [(1, 2, 2450000, 1000 * index, 2450000, 0) for index in range(4)]
    extra = [(33628, "I", 2, (4, 0)), (33629, "2I", 12, sum(planes, ()))]
    tifffile.imwrite("in.tif", pixels[0], metadata=None, extratags=extra)
    with tifffile.TiffFile("in.tif", is_stk=False) as file:
        pointers, counted = (file.pages[0].tags[code] for code in (33628, 33629))
    with Path("in.tif").open("r+b") as file:
        file.seek(0, os.SEEK_END)
        file.write(pixels[1:].tobytes())
        calibration = file.tell()
        file.write(struct.pack("<2I", 13, 100))
        for offset, numbers in [(pointers.valueoffset + 4, calibration), (counted.offset + 4, 4)]:
            file.seek(offset)
            file.write(struct.pack("<I", numbers))
    add_one()
    with tifffile.TiffFile("out.tif") as file:
        assert file.stk_metadata["XCalibration"] == 0.13 and (file.asarray() == pixels + 1).all()
    assert stacks() == [("Z", (4,), (24, 20, 1))]
    with pytest.raises(InputError, match=r"in\.tif.*cannot hold float32"):
        add_one(dtype=np.float32)


def test_the_channels_of_an_lsm_file_are_not_colours():
    pixels, info = noise(2, 3, 24, 20), np.zeros(1, tifffile.TIFF.CZ_LSMINFO)
    for name, value in {"MagicNumber": 67127628, "StructureSize": info.itemsize, "VoxelSizeX": 1e-7}.items():
        info[name] = value
    for name, side in zip(("Time", "Z", "Channels", "Y", "X"), (1, *pixels.shape)):
        info[f"Dimension{name}"] = side
    with tifffile.TiffWriter("in.tif") as file:
        options = {"photometric": "rgb", "planarconfig": "separate", "metadata": None}
        for index, plane in enumerate(pixels):
            file.write(plane, extratags=[(34412, "B", info.itemsize, info.tobytes())] * (index == 0), **options)
            file.write(noise(3, 8, 16), subfiletype=1, **options)
    add_one()
    assert stacks() == [("ZC", (2, 3), (24, 20, 1))]
    with tifffile.TiffFile("out.tif") as file:
        assert file.lsm_metadata["VoxelSizeX"] == 1e-7 and (file.asarray() == pixels + 1).all()
