import numpy as np
from scipy.ndimage import gaussian_filter

from sparseloom.restoration.colour import follow_brightness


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
