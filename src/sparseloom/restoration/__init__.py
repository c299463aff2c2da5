"""Denoising and inpainting of arrays, files and folders, with any model."""
