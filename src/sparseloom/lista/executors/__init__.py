"""One function, the unrolled network, for each kind of device."""
