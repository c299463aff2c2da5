// What the solvers share; it is put before their source. Defined when compiling: REAL, and K (atoms).
#define ALL 0xffffffffu
typedef REAL real;
typedef long long wide;

#define PROBLEM_ARGUMENTS                                                                                 \
  const real *__restrict__ signals, const real *__restrict__ correlations, const real *__restrict__ gram, \
      int n, int per_problem, int length, int most, double bound, double min_pivot, double min_correlation, \
      int *support, real *values, int *counts, double *energies, double *errors

template <class T> __device__ __forceinline__ T warp_sum(T x) {
  for (int d = 16; d; d >>= 1) x += __shfl_xor_sync(ALL, x, d);
  return x;
}

__device__ __forceinline__ double energy_of(const real *signal, int length) {
  double sum = 0;
#pragma unroll 2
  for (int d = threadIdx.x & 31; d < length; d += 32) sum += (double)signal[d] * signal[d];
  return warp_sum(sum);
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
