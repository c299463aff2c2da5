"""What `tiff.py` is made of."""
