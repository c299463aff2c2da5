"""Planes help each other where they are alike, and do no harm where they are not."""

import numpy as np
import pytest
import tifffile
from scipy import ndimage
from support import stacks
from support.scenes import decibels_gained

from sparseloom import Dictionary, cli, denoise
from sparseloom.arrays.motion import flow_between, moved, reversed_flow, steps_of
from sparseloom.dictionary.dct import dct_atoms
from sparseloom.restoration import neighbours
from sparseloom.restoration import stacks as streaming


def both(given, axes="TYX", **options):
    return [denoise(given, axes=axes, neighbours=each, **options) for each in (True, False)]


def gain_by_plane(given, clean, **options):
    return np.array([decibels_gained(*each) for each in zip(*both(given, **options), clean)])


@pytest.mark.parametrize("shift", [(0.4, -0.7), (3, 2), (-7.5, 5)])
def test_a_shift_is_found_and_undone(shift):
    start, end = stacks.film(2, 128, shift).astype(np.float32)
    flow = flow_between(start / 5, end / 5)
    for found, sign in ((flow, -1), (reversed_flow(flow), 1)):
        np.testing.assert_allclose(np.median(steps_of(found, start.shape), (1, 2)), np.multiply(sign, shift), atol=0.25)


@pytest.mark.parametrize("sharp", [False, True])
def test_moving_agrees_with_scipy(sharp, random):
    plane, steps = ndimage.gaussian_filter(random.normal(size=(40, 51)), 2), random.uniform(-3, 3, (2, 40, 51))
    expected = ndimage.map_coordinates(plane, np.indices(plane.shape) + steps, order=3 if sharp else 1, mode="nearest")
    np.testing.assert_allclose(moved(plane, steps.astype("f4"), sharp)[6:-6, 6:-6], expected[6:-6, 6:-6], atol=0.01)


@pytest.mark.parametrize(
    ("clean", "least"),
    [
        (stacks.film(), 2),
        (stacks.film(step=(1.3, -2.6)), 1.2),
        (stacks.film() * np.linspace(1, 0.5, 10)[:, None, None], 1.5),
        (stacks.volume(), 1),
        (stacks.film(2), 0.7),
        (stacks.film(7, 45), 1.5),
    ],
    ids=["still", "drifting", "bleaching", "volume", "two", "odd sizes"],
)
def test_like_planes_gain(clean, least, random):
    gains = gain_by_plane(random.normal(clean, 20), clean)
    assert gains.mean() > least and gains.min() > 0.3


def test_photons_and_dictionaries_gain_too(random):
    clean = stacks.volume(8) / 10
    assert gain_by_plane(random.poisson(clean).astype("u2"), clean, dtype="f4").mean() > 0.8
    assert gain_by_plane(random.normal(clean, 2), clean, model=Dictionary(dct_atoms(256, 8))).mean() > 0.8


def test_colour_films_gain(random):
    clean = stacks.film(6, 64, (0.5, 1))[..., None] * [1, 0.8, 0.5]
    assert gain_by_plane(random.normal(clean, 20), clean, axes="TYXS").min() > 0.7


def test_unrelated_planes_lose_nothing(random):
    clean = stacks.unrelated()
    assert gain_by_plane(random.normal(clean, 25), clean).min() > -0.05


def test_nothing_bleeds_across_a_cut(random):
    before, after = stacks.film(5), stacks.volume(1)[[0] * 6]
    clean = np.concatenate([before, after])
    together, alone = both(random.normal(clean, 20))
    other = (after[0] - before[0]) - (after[0] - before[0]).mean()
    for n in (4, 5):
        assert abs(np.vdot(together[n] - alone[n], other) / np.vdot(other, other)) < 0.015
        assert decibels_gained(together[n], alone[n], clean[n]) > 0


@pytest.mark.parametrize("shared", [1, 0.5])
def test_noise_that_the_frames_share_is_still_removed(shared, random):
    clean = stacks.film(6)
    noise = shared**0.5 * random.normal(0, 20, clean.shape[1:]) + (1 - shared) ** 0.5 * random.normal(
        0, 20, clean.shape
    )
    assert gain_by_plane(clean + noise, clean, sigma=20).mean() > -0.1


@pytest.mark.parametrize("height", [30, 60, 160])
def test_a_flash_keeps_its_height_and_leaves_no_ghost(height, random):
    scene, (y, x) = 0.6 * stacks.film(9, 128), np.indices((128, 128))
    flash = np.exp(-((y % 24 - 12) ** 2 + (x % 24 - 12) ** 2) / 8)
    clean = scene + height * flash * (np.arange(9) == 4)[:, None, None]
    together, alone = (
        np.tensordot(each - scene, flash) / (height * (flash**2).sum()) for each in both(random.normal(clean, 20))
    )
    assert together[4] > alone[4] - 0.01
    assert np.abs(np.delete(together, 4)).max() < np.abs(np.delete(alone, 4)).max() + 0.04


@pytest.mark.parametrize("axes", ["TCYX", "CZYX", "ZYXC", "PTYX", "TPYX", "YXCZ"])
@pytest.mark.parametrize("held", [streaming.MOST_HELD, 0], ids=["in memory", "on disk"])
def test_channels_and_positions_stay_apart_in_any_order(axes, held, random, monkeypatch):
    monkeypatch.setattr(streaming, "MOST_HELD", held)
    given = random.normal(stacks.film(7, 32), 20, (2, 7, 32, 32)).astype("f4")
    order = ["CTYX".index(letter) for letter in axes.replace("P", "C").replace("Z", "T")]
    expected = np.stack([denoise(each, 20, axes="TYX") for each in given])
    np.testing.assert_array_equal(denoise(given.transpose(order), 20, axes=axes), expected.transpose(order))


def test_each_plane_is_denoised_alone_just_once(random, monkeypatch):
    read, numbers = neighbours.Neighbours._read, []
    monkeypatch.setattr(neighbours.Neighbours, "_read", lambda self, n: numbers.append(n) or read(self, n))
    denoise(random.normal(stacks.film(32, 24), 20), 20, axes="TYX")
    assert numbers == list(range(32))


def test_gaps_and_blank_planes_stay_and_do_no_harm(random):
    clean = stacks.film(14, 64)
    given = random.normal(clean, 20)
    given[2, 20:30, 20:40], given[9], given[11, 5, 5] = np.nan, 0, 1e6
    together, alone = both(given)
    assert (np.isnan(together) == np.isnan(given)).all() and not together[9].any()
    for n in (1, 2, 3, 8, 10, 12):
        assert decibels_gained(together[n], alone[n], clean[n], ~np.isnan(given[n])) > -0.05


def test_the_command_takes_each_plane_alone_if_asked(tmp_path, random):
    given = random.normal(stacks.film(6, 48), 20).astype("f4")
    tifffile.imwrite(tmp_path / "in.tif", given, photometric="minisblack")
    for name, flags, expected in zip("ab", ([], ["--no-neighbours"]), both(given)):
        assert cli.main(["denoise", str(tmp_path / "in.tif"), "-o", str(tmp_path / f"{name}.tif"), *flags]) == 0
        np.testing.assert_array_equal(tifffile.imread(tmp_path / f"{name}.tif"), expected)
    np.testing.assert_array_equal(denoise(given, 20, axes="TYX", neighbours=False)[3], denoise(given[3], 20))


def test_planes_too_large_for_a_window_go_alone_and_say_so(random, monkeypatch, caplog):
    monkeypatch.setattr(streaming, "LARGEST_PLANE", 1000)
    np.testing.assert_array_equal(*both(random.normal(stacks.film(4, 32), 20), sigma=20))
    assert caplog.text.count("denoised alone") == 1
