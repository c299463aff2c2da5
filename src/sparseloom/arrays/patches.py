"""Cut (height, width, channels) images into overlapping square patches, and add patches back."""

import numpy as np

from sparseloom.core.devices import Array, array_module, on_gpu
from sparseloom.core.simd.vectors import NARROW, at, dot, kernel, lanes, load, store, zeros


@kernel
def _cut(image: np.ndarray, size: int, places: np.ndarray, patches: np.ndarray) -> None:
    _, width, channels = image.shape
    columns, span, step = width - size + 1, size * channels, lanes(at(image, 0), NARROW)
    whole = span - span % step
    for n, place in enumerate(places):
        source, target = at(image, (place + place // columns * (size - 1)) * channels), at(patches, n * size * span)
        for x in range(0, whole, step):
            for y in range(size):
                store(target, y * span + x, load(source, y * width * channels + x, NARROW))
        for x in range(whole, span):
            for y in range(size):
                target[y * span + x] = source[y * width * channels + x]


@kernel
def _paste(patches: np.ndarray, size: int, places: np.ndarray, image: np.ndarray) -> None:
    _, width, channels = image.shape
    columns, span, step = width - size + 1, size * channels, lanes(at(image, 0), NARROW)
    whole = span - span % step
    for n, place in enumerate(places):
        source, target = at(patches, n * size * span), at(image, (place + place // columns * (size - 1)) * channels)
        for x in range(0, whole, step):
            for y in range(size):
                offset = y * width * channels + x
                store(target, offset, load(target, offset, NARROW) + load(source, y * span + x, NARROW))
        for x in range(whole, span):
            for y in range(size):
                target[y * width * channels + x] += source[y * span + x]


def _every_place(shape: tuple[int, ...], size: int) -> np.ndarray:
    return np.arange((shape[0] - size + 1) * (shape[1] - size + 1))


def _windows(image: Array, size: int) -> Array:
    shape = (image.shape[0] - size + 1, image.shape[1] - size + 1, size, size, image.shape[2])
    return array_module(image).lib.stride_tricks.as_strided(image, shape, image.strides[:2] + image.strides)


def all_patches(image: Array, size: int, places: Array | None = None) -> Array:
    """Every patch, row by row, as (count, size * size * channels); or, unchecked, the rows `places` of that."""
    xp, length = array_module(image), size * size * image.shape[2]
    image = xp.ascontiguousarray(image)
    if on_gpu(image):
        if places is not None:
            return patches_at(image, size, places)
        return xp.ascontiguousarray(_windows(image, size)).reshape(-1, length)
    places = _every_place(image.shape, size) if places is None else places
    patches = np.empty((len(places), length), image.dtype)
    _cut(image, size, places, patches)
    return patches


def patches_at(image: Array, size: int, places: Array) -> Array:
    """The given rows of `all_patches`, for any dtype and with no kernel to load."""
    columns = image.shape[1] - size + 1
    return _windows(image, size)[places // columns, places % columns].reshape(len(places), -1)


def sum_patches(patches: Array, size: int, shape: tuple[int, ...], places: Array | None = None) -> Array:
    """The transpose of `all_patches`: an image of this shape, with each patch added at its place."""
    xp = array_module(patches)
    image, patches = xp.zeros(shape, patches.dtype), xp.ascontiguousarray(patches)
    if not on_gpu(patches):
        _paste(patches, size, _every_place(shape, size) if places is None else places, image)
        return image
    rows, columns = shape[0] - size + 1, shape[1] - size + 1
    if places is not None:
        given, patches = patches, xp.zeros((rows * columns, patches.shape[1]), patches.dtype)
        patches[places] = given
    grid = patches.reshape(rows, columns, size, size, shape[2])
    for y, x in np.ndindex(size, size):
        image[y : y + rows, x : x + columns] += grid[:, :, y, x]
    return image


def coverage(length: int, size: int) -> np.ndarray:
    """How many patches hold each pixel, along one axis."""
    return np.convolve(np.ones(length - size + 1, np.float32), np.ones(size, np.float32))


@kernel
def _centre_grey(patches: np.ndarray, means: np.ndarray) -> None:
    length, step = patches.shape[1], lanes(at(patches, 0), NARROW)
    for n in range(len(patches)):
        patch = at(patches, n * length)
        running = zeros(patch, NARROW)
        for d in range(0, length, step):
            running = running + load(patch, d, NARROW)
        mean = at(means, n)[0] = dot(running, 1 / length)
        for d in range(0, length, step):
            store(patch, d, load(patch, d, NARROW) + -mean)


def channel_members(patches: Array, channels: int) -> Array:
    """(length, channels): 1 where an entry of these patches belongs to a channel."""
    xp = array_module(patches)
    return xp.tile(xp.eye(channels, dtype=patches.dtype), (patches.shape[1] // channels, 1))


def remove_means(patches: Array, channels: int, mask: Array | None = None) -> Array:
    """Centre each channel of each patch in place, over its known pixels. Returns (count, channels) means."""
    xp = array_module(patches)
    if channels == 1 and mask is None and not on_gpu(patches) and patches.strides[0] % NARROW == 0:
        means = np.empty((len(patches), 1), patches.dtype)
        _centre_grey(patches, means)
        return means
    # As products with a membership matrix: sums over a short or strided axis are slow in NumPy.
    member = channel_members(patches, channels)
    if mask is None:
        means = patches @ member / (len(member) // channels)
        patches -= means @ member.T
    else:
        means = (patches * mask) @ member / xp.maximum(mask @ member, 1)
        patches -= means @ member.T
        patches *= mask
    return means
