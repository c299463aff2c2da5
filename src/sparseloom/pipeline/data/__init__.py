"""The images and patches that stages read."""
