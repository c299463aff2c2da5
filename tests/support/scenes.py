"""Synthetic scenes, and a camera with any gain and offset to take them with."""

from typing import NamedTuple

import numpy as np
import skimage.data
from scipy import ndimage
from scipy.spatial import KDTree

from sparseloom import denoise


def decibels_gained(restored, given, clean, where=...):
    errors = [np.mean((np.asarray(picture, float) - clean)[where] ** 2) for picture in (given, restored)]
    return float(10 * np.log10(errors[0] / errors[1]))


class Studio(NamedTuple):
    seed: int = 0
    side: int = 256
    gain: int = 1
    offset: int = 0

    def random(self):
        return np.random.default_rng(self.seed)

    def denoise(self, values, **options):
        """Store the values with this gain and offset, denoise them, and read them back."""
        restored = denoise(values * self.gain + self.offset, **options)
        return (restored.astype(float) - self.offset) / self.gain

    def photograph(self):
        return skimage.data.camera()[: self.side, 128 : 128 + self.side].astype(float)

    def cells(self, count=25, variant=0, side=None):
        """Soft discs, from 0 to 1, on a dark ground."""
        side, random = side or self.side, np.random.default_rng(self.seed + variant)
        (y, x), picture = np.indices((side, side)), np.zeros((side, side))
        for row, column in random.uniform(0, side, (count, 2)):
            disc = np.hypot(y - row, x - column) < random.uniform(7, 13)
            picture = np.maximum(picture, disc * random.uniform(0.5, 1))
        return ndimage.gaussian_filter(picture, 1.2)

    def distances(self):
        """From each place of a grid."""
        (y, x), places = np.indices((self.side, self.side)), range(20, self.side - 16, 28)
        return np.array([np.hypot(y - row, x - column) for row in places for column in places])

    def spots(self, fluxes, width=1.3, every=1):
        shapes = np.exp(-(self.distances()[::every] ** 2) / (2 * width**2)) / (2 * np.pi * width**2)
        return np.tensordot(np.broadcast_to(fluxes, len(shapes)), shapes, 1)


def crystal(side, seed=0, grains=6):
    """Columns of atoms as an electron microscope shows them, from 0 to 255: grains of a lattice, with vacancies."""
    random, places = np.random.default_rng(seed), np.indices((side, side)).reshape(2, -1).T
    centres, atoms = random.uniform(0, side, (grains, 2)), []
    steps = np.arange(-side // 4, side // 4)
    lattice = 8 * (steps[:, None] + np.exp(1j * np.pi / 3) * steps).ravel()
    for grain, centre in enumerate(centres):
        turned = lattice * np.exp(1j * random.uniform(0, np.pi))
        own = np.column_stack([turned.real, turned.imag]) + centre
        atoms += list(own[(KDTree(centres).query(own)[1] == grain) & (random.random(len(own)) > 0.03)])
    distances = KDTree(atoms).query(places)[0].reshape(side, side)
    return 30 + 120 * np.exp(-(distances**2) / (2 * 1.5**2))
