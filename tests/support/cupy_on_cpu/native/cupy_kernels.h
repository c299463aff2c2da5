// What nearly all of CuPy's generated kernels include.
#include "cuda.h"

#include <cupy/complex.cuh>
#include <cupy/carray.cuh>
#include <cupy/math_constants.h>
