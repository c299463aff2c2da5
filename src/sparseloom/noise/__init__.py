"""What the noise is: estimate it, and make it uniform."""
