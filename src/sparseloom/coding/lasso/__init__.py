"""The kernels of the active-set method, which solves the lasso and the non-negative pursuit."""
