"""Image quality, with and without a clean reference."""

import numpy as np
from scipy import ndimage

PEAK = 255.0


def psnr(clean: np.ndarray, restored: np.ndarray) -> float:
    """In dB, for a peak of 255. An exact match counts as 100, so that means stay finite."""
    error = np.mean(np.subtract(clean, restored, dtype=np.float64) ** 2)
    return float(10 * np.log10(PEAK**2 / max(error, PEAK**2 * 1e-10)))


def ssim(clean: np.ndarray, restored: np.ndarray) -> float:
    """Wang et al. (2004) for (height, width, channels): an 11 × 11 Gaussian window, borders left out."""
    x, y = clean.astype(np.float64), restored.astype(np.float64)
    edge = min(5, (min(x.shape[:2]) - 1) // 2)
    inside = np.s_[edge : x.shape[0] - edge, edge : x.shape[1] - edge]
    mean_x, mean_y, power, product = (
        ndimage.gaussian_filter(moment, 1.5, radius=5, axes=(0, 1))[inside] for moment in (x, y, x * x + y * y, x * y)
    )
    cross, squares, c1, c2 = mean_x * mean_y, mean_x**2 + mean_y**2, (0.01 * PEAK) ** 2, (0.03 * PEAK) ** 2
    return float(np.mean((2 * cross + c1) * (2 * (product - cross) + c2) / ((squares + c1) * (power - squares + c2))))


def autocorrelation(residual: np.ndarray, reach: int = 8) -> np.ndarray:
    """Of (height, width, channels), at shifts up to `reach`. White noise gives 1 at the centre and 0 around."""
    centred = residual - residual.mean(axis=(0, 1))
    shape = (residual.shape[0] + reach, residual.shape[1] + reach)
    spectrum = (np.abs(np.fft.rfft2(centred, shape, axes=(0, 1))) ** 2).sum(axis=2)
    shifts, sums = np.arange(-reach, reach + 1), np.fft.irfft2(spectrum, shape)
    return sums[np.ix_(shifts, shifts)] / max(sums[0, 0], 1e-300)
