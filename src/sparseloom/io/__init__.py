"""Image files, masks and model files."""
