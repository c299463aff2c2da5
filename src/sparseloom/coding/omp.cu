// Batch-OMP: one warp codes one signal, and lane l holds atoms l, l + 32, ...
// Row t of the basis is every atom's component along the t-th orthonormal direction of the chosen atoms.
// Defined when compiling: REAL, K (atoms) and S (the most atoms that `in_registers` picks).
#define PER ((K + 31) / 32)
#define ALL 0xffffffffu
typedef REAL real;
typedef long long wide;

#define PROBLEM_ARGUMENTS                                                                                  \
  const real *__restrict__ correlations, const real *__restrict__ gram, const double *__restrict__ energy, \
      wide n, wide per_problem, int most, double bound, double min_pivot, double min_correlation,        \
      int *support, real *values, int *counts, double *errors

__device__ __forceinline__ real warp_sum(real x) {
  for (int d = 16; d; d >>= 1) x += __shfl_xor_sync(ALL, x, d);
  return x;
}

// Every lane gets the largest `top`, and the lowest `j` that has it.
__device__ __forceinline__ void warp_best(real &top, int &j) {
#if __CUDA_ARCH__ >= 800
  if (sizeof(real) == 4) {
    const unsigned best = __reduce_max_sync(ALL, __float_as_uint(top));
    j = __reduce_min_sync(ALL, __float_as_uint(top) == best ? j : K);
    top = __uint_as_float(best);
    return;
  }
#endif
  for (int d = 16; d; d >>= 1) {
    const real other = __shfl_xor_sync(ALL, top, d);
    const int other_j = __shfl_xor_sync(ALL, j, d);
    if (other > top || (other == top && other_j < j)) top = other, j = other_j;
  }
}

#if S > 0
__device__ __forceinline__ real element(const real (&v)[PER], int j) {
  real x = 0;  // a select here becomes a run-time index, which moves the basis out of registers
#pragma unroll
  for (int p = 0; p < PER; p++) x += real((j >> 5) == p) * v[p];
  return __shfl_sync(ALL, x, j & 31);
}

// The whole state lives in registers. A signal that needs more than S atoms gets the count -1.
extern "C" __global__ void in_registers(PROBLEM_ARGUMENTS) {
  const wide i = (blockIdx.x * (wide)blockDim.x + threadIdx.x) >> 5;
  if (i >= n) return;
  const int lane = threadIdx.x & 31;
  correlations += i * K;
  gram += i / per_problem * K * K;
  // Lane t keeps the t-th chosen atom and row t of the Cholesky factor.
  real c[PER], basis[S][PER], factor[S], my_step = 0, my_inverse = 0;
  double error = energy[i];
  const real floor = min_correlation * sqrt(error);
  int mine = -1, used = 0;
  bool done = !(error > bound);
#pragma unroll
  for (int p = 0; p < PER; p++) c[p] = lane + 32 * p < K ? correlations[lane + 32 * p] : 0;
#pragma unroll
  for (int t = 0; t < S; t++) {
    if (done) break;
    real top = 0;
    int j = 0;
#pragma unroll
    for (int p = 0; p < PER; p++)
      if (fabs(c[p]) > top) top = fabs(c[p]), j = lane + 32 * p;
    warp_best(top, j);
#pragma unroll
    for (int p = 0; p < PER; p++) basis[t][p] = lane + 32 * p < K ? gram[j * K + lane + 32 * p] : 0;
    real pivot = 1;
#pragma unroll
    for (int u = 0; u < t; u++) {
      const real w = element(basis[u], j);
      if (lane == t) factor[u] = w;
      pivot -= w * w;
#pragma unroll
      for (int p = 0; p < PER; p++) basis[t][p] -= w * basis[u][p];
    }
    done = __any_sync(ALL, mine == j) || !(top > floor) || !(pivot > (real)min_pivot);
    if (done) break;
    const real inverse = rsqrt(pivot), step = element(c, j) * inverse;
#pragma unroll
    for (int p = 0; p < PER; p++) basis[t][p] *= inverse, c[p] -= step * basis[t][p];
    error -= (double)step * step;
    if (lane == t) mine = j, my_step = step, my_inverse = inverse;
    used = t + 1;
    done = used == most || (error <= bound && bound > 0);
  }
  real x = 0;
#pragma unroll
  for (int u = S - 1; u >= 0; u--)
    if (u < used) {
      const real later = warp_sum(lane > u && lane < used ? factor[u] * x : 0);
      if (lane == u) x = (my_step - later) * my_inverse;
    }
  if (lane < used) support[i * most + lane] = mine, values[i * most + lane] = x;
  if (lane == 0) counts[i] = done ? used : -1, errors[i] = error > 0 ? error : 0;
}
#endif

// Any size, and masks: codes the signals whose count is -1. Each warp has `most` + 2 rows of state, in
// shared memory or, if `spill` is not null, there. With masks, `scales` holds the reciprocal norms of the
// masked atoms, and rows of the signal's own Gram matrix are made from `columns`, the transposed atoms.
extern "C" __global__ void in_memory(PROBLEM_ARGUMENTS, real *spill, const real *__restrict__ masks,
                                     const real *__restrict__ scales, const real *__restrict__ columns,
                                     int length) {
  extern __shared__ double shared[];
  const int lane = threadIdx.x & 31;
  const wide warp = (blockIdx.x * (wide)blockDim.x + threadIdx.x) >> 5, state = (most + 2) * (wide)K;
  real *c = spill ? spill + warp * state : (real *)shared + (threadIdx.x >> 5) * state;
  real *inverses = c + K, *basis = c + 2 * K;
  for (wide i = warp; i < n; i += gridDim.x * (wide)blockDim.x >> 5) {
    if (counts[i] >= 0) continue;
    const real *scale = masks ? scales + i * K : nullptr;
    int *chosen = support + i * most, t = 0;
    real *x = values + i * most;
    double error = energy[i];
    const real floor = min_correlation * sqrt(error);
    for (int k = lane; k < K; k += 32) c[k] = correlations[i * K + k] * (masks ? scale[k] : 1);
    __syncwarp();
    while (t < most && (error > bound || (t > 0 && bound == 0))) {
      real top = 0, along = 0;
      int j = 0;
      bool repeated = false;
      for (int k = lane; k < K; k += 32)
        if (fabs(c[k]) > top) top = fabs(c[k]), j = k;
      warp_best(top, j);
      for (int u = lane; u < t; u += 32) along += basis[u * K + j] * basis[u * K + j], repeated |= chosen[u] == j;
      const real pivot = 1 - warp_sum(along), inverse = rsqrt(pivot), step = c[j] * inverse;
      __syncwarp();
      if (__any_sync(ALL, repeated) || !(top > floor) || !(pivot > (real)min_pivot)) break;
      for (int k = lane; k < K; k += 32) {
        real direction = 0;
        if (masks) {
          const real *own = columns + i / per_problem * length * K;
          for (int d = 0; d < length; d++)
            if (masks[i * length + d] != 0) direction += own[d * K + j] * own[d * K + k];
          direction *= scale[j] * scale[k];
        } else {
          direction = gram[(i / per_problem * K + j) * K + k];
        }
        for (int u = 0; u < t; u++) direction -= basis[u * K + j] * basis[u * K + k];
        basis[t * K + k] = direction * inverse;
        c[k] -= step * direction * inverse;
      }
      if (lane == 0) chosen[t] = j, x[t] = step, inverses[t] = inverse;
      error -= (double)step * step;
      t++;
      __syncwarp();
    }
    for (int u = t - 1; u >= 0; u--) {
      const real solved = x[u] * inverses[u];
      __syncwarp();
      for (int v = lane; v < u; v += 32) x[v] -= basis[v * K + chosen[u]] * solved;
      if (lane == 0) x[u] = solved * (masks ? scale[chosen[u]] : 1);
      __syncwarp();
    }
    __syncwarp();
    if (lane == 0) counts[i] = t, errors[i] = error > 0 ? error : 0;
  }
}

// Scatter sparse rows into a dense matrix of zeros, for cuBLAS.
extern "C" __global__ void densify(const int *support, const real *values, const int *counts, wide n, int most,
                                   real *dense) {
  const wide slot = blockIdx.x * (wide)blockDim.x + threadIdx.x, i = slot / most;
  if (i < n && slot % most < counts[i]) dense[i * K + support[slot]] = values[slot];
}
