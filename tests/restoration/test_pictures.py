"""Pictures as people have them, under the defaults. Most limits are the gain without the trouble, less 1 dB.

SPARSELOOM_STUDIOS=20 repeats them with that many seeds, sizes, gains and offsets.
"""

import os

import numpy as np
import pytest
import skimage.data
import tifffile
from scipy import ndimage
from skimage.restoration import inpaint_biharmonic
from support.scenes import Studio
from support.scenes import decibels_gained as gained

from sparseloom import Dictionary, cli, denoise, estimate_noise, inpaint
from sparseloom.arrays.metrics import psnr
from sparseloom.dictionary.dct import dct_atoms
from sparseloom.lista.engine import NetworkEngine

OTHERS = range(1, int(os.environ.get("SPARSELOOM_STUDIOS", 2)))
STUDIOS = [Studio(), *(Studio(n, 200 + 23 * n % 90, 1 + n % 2, 500 * n) for n in OTHERS)]
DCT = Dictionary(dct_atoms(256, 8))


@pytest.fixture(params=STUDIOS, ids=lambda studio: f"seed{studio.seed}")
def studio(request):
    return request.param


@pytest.mark.parametrize("peak", [20, 100, 400])
def test_photon_noise_in_cells_goes_as_if_stabilised_by_hand(studio, peak):
    clean, inside = studio.cells() * peak + 10, studio.cells() > 0.4
    given = studio.random().poisson(clean).astype("u2")
    by_hand = denoise(2 * np.sqrt(given + 3 / 8), 1) ** 2 / 4 - 1 / 8
    assert gained(studio.denoise(given), given, clean, inside) > gained(by_hand, given, clean, inside) - 1


@pytest.mark.parametrize("model", [None, DCT], ids=["network", "dictionary"])
def test_a_few_cells_on_an_empty_ground(studio, model):
    clean = studio.cells(5) * 30 + 0.02
    given = studio.random().poisson(clean).astype("f4")
    assert gained(studio.denoise(given, model=model), given, clean) > (8 if model else 10)


def test_a_still_scene_does_not_flicker(studio):
    clean = studio.cells(7, side=128) * 60 + 10
    given = studio.random().poisson(clean, (10, 128, 128)).astype("u2")
    assert min(gained(out, frame, clean) for out, frame in zip(studio.denoise(given), given)) > 12


def test_a_plane_whose_noise_really_differs_gets_its_own_model(studio):
    clean, sigmas = studio.photograph()[:128, :128], np.array([10, 10, 30, 10, 10])[:, None, None]
    given = clean + sigmas * studio.random().standard_normal((5, 128, 128))
    assert gained(studio.denoise(given)[2], given[2], clean) > gained(denoise(given[2]), given[2], clean) - 0.5


def test_whole_counts_keep_their_totals_as_they_fade(studio):
    scene = 1 + 2 * studio.cells(7, side=128)
    given = studio.random().poisson([scene * np.exp(-time / 8) for time in range(20)]).astype("u2")
    np.testing.assert_allclose(studio.denoise(given, axes="TYX").sum((1, 2)), given.sum((1, 2)), rtol=0.01)


@pytest.mark.parametrize(("flux", "share"), [(200, 0.93), (1000, 0.97)])
def test_spots_keep_their_flux(studio, flux, share):
    given, distances = studio.random().poisson(10 + studio.spots(flux)).astype("f4"), studio.distances()

    def photometry(picture):
        return sum((picture[d <= 4] - picture[(d > 7) & (d <= 11)].mean()).sum() for d in distances)

    assert share < photometry(studio.denoise(given)) / photometry(given) < 1.02


def test_the_sky_between_stars_is_denoised_and_gets_no_false_spot(studio):
    (y, x), random = np.indices((studio.side,) * 2), studio.random()
    sky = 50 + 5 * np.sin(x / 9) * np.cos(y / 13)
    lights = studio.spots(random.permutation(np.geomspace(200, 6e5, len(studio.distances()))))
    given = random.poisson(sky + lights).astype("f4")
    restored = studio.denoise(given)
    assert gained(restored, given, sky + lights, lights < 0.5) > 14
    assert (ndimage.gaussian_filter(restored - sky - lights, 1))[ndimage.maximum_filter(lights, 5) < 0.5].max() < 7


def test_sixteen_bit_ranges(studio):
    ramp = 5000 + 200.0 * np.indices((studio.side,) * 2)[1]
    for clean, least in ((ramp, 15), (200 * ndimage.gaussian_filter(studio.photograph(), 2), 3.5)):
        given = studio.random().normal(clean, 30)
        assert gained(studio.denoise(given), given, clean) > least


def test_a_sun_changes_nothing_far_from_it(studio):
    clean, distance = studio.photograph(), studio.distances()[0]
    given = studio.random().normal(clean, 10)
    plain, lit = (gained(studio.denoise(given + sun * (distance < 8)), given, clean, distance > 70) for sun in (0, 1e5))
    assert lit > plain - 0.1


def test_a_dim_channel_beside_a_bright_one(studio):
    clean = np.dstack(
        [studio.cells(variant=n) * peak + floor for n, (peak, floor) in enumerate([(2e4, 200), (200, 10), (15, 2)], 1)]
    )
    given, dim = studio.random().poisson(clean).astype("u2"), np.s_[..., 2]
    together, apart = (gained(studio.denoise(given, axes=axes), given, clean, dim) for axes in ("YXS", "YXC"))
    assert together > apart - 1


@pytest.mark.parametrize(("level", "side", "margin"), [(33000, 256, 3), (100, 76, 90), (100, 100, 2)])
def test_padding_stays_and_does_no_harm(studio, level, side, margin):
    clean = studio.cells()[:side, :side] * 100 + level
    given = np.rint(studio.random().normal(clean, 15)).astype("u2")
    restored, inside = denoise(padded := np.pad(given, margin)), np.s_[margin:-margin, margin:-margin]
    assert not restored[padded == 0].any()
    assert gained(restored[inside], given, clean) > gained(denoise(given), given, clean) - 1


@pytest.mark.parametrize("kind", ["nan", "infinity", "masked"])
def test_pixels_that_do_not_count_stay_and_do_no_harm(studio, kind):
    clean, hole = studio.photograph(), np.hypot(*np.indices((studio.side,) * 2) - 90) < 30
    given = studio.random().normal(clean, 15)
    spoiled = np.where(hole, {"nan": np.nan, "infinity": -np.inf, "masked": given * 1e6}[kind], given)
    restored = denoise(np.ma.array(spoiled, mask=hole) if kind == "masked" else spoiled)
    np.testing.assert_array_equal(np.ma.getdata(restored)[hole], spoiled[hole])
    assert (np.ma.getmaskarray(restored) == (hole & (kind == "masked"))).all()
    assert gained(np.ma.getdata(restored), given, clean, ~hole) > gained(denoise(given), given, clean, ~hole) - 0.2


def test_a_declared_no_data_value_stays_and_does_no_harm(tmp_path, random):
    picture = random.normal(100, 10, (96, 96)).astype("f4")
    picture[:20, :20] = picture[50, 50] = -9999
    tifffile.imwrite(tmp_path / "in.tif", picture, extratags=[(42113, "s", 0, "-9999", True)])
    assert cli.main(["denoise", str(tmp_path / "in.tif"), "-o", str(tmp_path / "out.tif")]) == 0
    restored = tifffile.imread(tmp_path / "out.tif")
    assert ((restored == -9999) == (picture == -9999)).all() and restored[picture > 0].std() < 2


def test_saturated_areas_stay_and_can_be_filled(studio):
    clean = 300 + studio.spots(3e5, width=3, every=4)
    given = np.minimum(studio.random().poisson(clean), 4095).astype("u2")
    restored, full = studio.denoise(given), given == 4095
    assert (restored[full] == 4095).all() and restored.max() == 4095 and gained(restored, given, clean, ~full) > 3
    fills = inpaint(given.astype("f4"), ~full), inpaint_biharmonic(given - 2e3, full) + 2e3
    assert gained(*fills, clean, full) > -20 * np.log10(1.05)


def test_clipped_noise_is_not_taken_for_saturation(studio):
    given = np.rint(studio.random().normal(np.full((128, 128), 250), 25)).clip(0, 255).astype("u1")
    assert denoise(given).std() < given.std() / 5


def test_a_drawing_keeps_its_white_ground(studio):
    (y, x), picture = np.indices((72, 128)), np.ones((72, 128, 3))
    ramp, box = (x + y - 76) / 72, (abs(x - 82) < 20) & (abs(y - 29) < 16)
    picture[np.hypot(y - 25, x - 28) < 14] = 0.15, 0.45, 0.8
    picture[box] = np.dstack([1 - ramp, ramp, 0 * ramp])[box].clip(0, 1)
    picture[48:66, 12:94] = studio.random().random((18, 82, 3))
    picture = np.rint(picture * 255).astype("u1")
    assert (denoise(picture)[(picture == 255).all(axis=2)] == 255).all()


def test_a_mosaic_of_two_noise_levels(studio):
    clean = np.tile(skimage.data.camera()[64 : 64 + studio.side, 200:328], 2).astype(float)
    given = studio.random().normal(clean, np.repeat([10, 20], 128))
    restored = studio.denoise(given)
    for half in (np.s_[:, :128], np.s_[:, 128:]):
        assert gained(restored, given, clean, half) > gained(denoise(given[half]), given[half], clean[half]) - 1


@pytest.mark.parametrize("axis", [0, 1])
def test_offsets_of_rows_or_columns_go(studio, axis):
    clean, random = studio.cells() * 60 + 100, studio.random()
    given = random.normal(clean, 8) + np.expand_dims(random.normal(0, 5, studio.side), axis)
    assert (studio.denoise(given) - clean).mean(axis=axis).std() < 2


@pytest.mark.parametrize("period", [2.0, 3.3, 9.0, 31.0])
def test_a_grating_is_not_taken_for_offsets(random, period):
    clean = np.tile(100 + 10 * np.cos(2 * np.pi * np.arange(128) / period), (128, 1))
    assert not estimate_noise(random.normal(clean, 5)).channels[""].stripes


@pytest.mark.parametrize("model", [None, DCT], ids=["network", "dictionary"])
def test_noise_that_was_enlarged_with_the_picture(studio, model):
    small = studio.photograph()[::2, ::2]
    clean, given = (ndimage.zoom(each, 2, order=3) for each in (small, studio.random().normal(small, 15)))
    assert gained(studio.denoise(given, model=model), given, clean) > (4 if model else 5)


@pytest.mark.parametrize("blur", [(0, 1), (0.6, 0.6), (0.8, 0.8)], ids=str)
def test_noise_that_a_scanner_has_smoothed(studio, blur):
    clean = studio.photograph()
    noise = ndimage.gaussian_filter(studio.random().standard_normal(clean.shape), blur)
    given = clean + 12 * noise / noise.std()
    assert gained(studio.denoise(given), given, clean) > 3


@pytest.mark.parametrize("name", ["grass", "gravel", "brick"])
def test_a_clean_texture_stays(name):
    clean = getattr(skimage.data, name)()[:256, :256].astype("f4")
    assert psnr(clean, denoise(clean)) > 50


def test_tiles_leave_no_trace_in_any_mechanism(monkeypatch):
    studio, (_, x) = Studio(side=420), np.indices((420, 420))
    clean = studio.cells(40) * 300 + 5 + 4e4 * (studio.distances()[100] < 6)
    given = studio.random().poisson(clean) + np.where(x < 40, np.nan, 0) + studio.random().normal(0, 2, (420, 1))
    whole = denoise(given)
    monkeypatch.setattr(NetworkEngine, "tile_pixels", lambda self: 400 * 420)
    monkeypatch.setattr("sparseloom.restoration.denoising.STRIP_PIXELS", 2**12)
    np.testing.assert_allclose(denoise(given), whole, atol=0.02)


def test_floats_can_be_asked_for(random):
    given = random.poisson(0.3, (64, 64)).astype("u1")
    restored = denoise(given, dtype="float32")
    assert (
        restored.dtype == np.float32 and restored.std() < 0.1 and restored.mean() == pytest.approx(given.mean(), 0.01)
    )


def test_the_estimate_reads_as_text(random):
    given = np.stack([random.normal(100, 5, (3, 96, 96)), np.zeros((3, 96, 96))], axis=1)
    found = estimate_noise(given, "TCYX")
    assert found.channels["C1"].sigma == pytest.approx(5, rel=0.03) and not found.channels["C2"].sigma
    assert str(found).startswith("C1: white noise, sigma") and "\nC2: no noise: all of it is flat" in str(found)


def test_a_picture_whose_only_noise_is_rounding_stays_as_it_is():
    picture = np.rint(ndimage.gaussian_filter(Studio().photograph(), 4)).astype("u1")
    np.testing.assert_array_equal(denoise(picture), picture)


def test_fine_stripes_are_not_taken_for_stronger_noise(random):
    y, x = np.indices((384, 384))
    cloth = 35 * np.sin(1.9 * x + 1.7 * y) * (x > 220)
    (found,) = estimate_noise(random.normal(120 + cloth, 25)).channels.values()
    assert found.sigma and not found.uneven
