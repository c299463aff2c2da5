"""Explicit vectors for Numba kernels, and the products built on them."""
