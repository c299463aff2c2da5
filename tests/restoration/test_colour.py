import numpy as np
import pytest
import skimage.data
from scipy.ndimage import gaussian_filter
from support.scenes import decibels_gained

from sparseloom import denoise
from sparseloom.restoration import colour
from sparseloom.restoration.colour import follow_brightness
from sparseloom.restoration.guarded_engine import GuardedEngine


def test_faint_blotches_of_colour_go_while_edges_and_strong_colours_stay():
    scene = np.zeros((160, 160, 3), np.float32)
    scene[:, 80:] = 60, 5, -4  # a faint change of colour, along an edge
    scene[20:40, 20:40, 1] = 40  # a strong one, at even brightness
    blotches = gaussian_filter(np.random.default_rng(0).normal(size=scene.shape), (2, 2, 0))
    parts = scene + (blotches / blotches.std() * [0, 1, 1]).astype(np.float32)
    follow_brightness(parts, [8, 2, 2])
    errors = parts - scene
    assert errors[70:, :, 1:].std() < 0.65
    assert np.abs(errors[70:, 77:83].mean(axis=0)).max() < 0.7
    assert parts[22:38, 22:38, 1].mean() > 39
    assert not errors[..., 0].any()


def restored_both_ways(clean, monkeypatch):
    """The gains with and without the short cut, and the share of the pixels that the model saw with it."""
    given, seen, run = clean + np.random.default_rng(0).normal(0, 20, clean.shape), [], GuardedEngine.denoise
    monkeypatch.setattr(
        GuardedEngine, "denoise", lambda self, tile, *rest: seen.append(tile.size) or run(self, tile, *rest)
    )
    gain, share = decibels_gained(denoise(given, 20), given, clean), sum(seen) / clean.size
    monkeypatch.setattr(colour, "PLAIN", 0)
    return gain, decibels_gained(denoise(given, 20), given, clean), share


def test_plain_colour_takes_half_the_work_and_loses_nothing(monkeypatch):
    gain, in_full, share = restored_both_ways(skimage.data.immunohistochemistry()[:201, :190], monkeypatch)
    assert share == pytest.approx(0.5, abs=0.01) and gain > in_full - 0.02


def test_fine_colour_is_done_at_full_size(monkeypatch):
    gain, in_full, share = restored_both_ways(skimage.data.stereo_motorcycle()[0][150:350, 250:450], monkeypatch)
    assert share == 1 and gain == in_full


def test_a_lone_speck_of_colour_survives_half_size(monkeypatch):
    monkeypatch.setattr(colour, "PLAIN", np.inf)
    clean = np.full((96, 96, 3), 100.0)
    clean[40, 41] = 200, 100, 0
    assert denoise(np.random.default_rng(0).normal(clean, 5), 5)[40, 41] == pytest.approx(clean[40, 41], abs=15)
