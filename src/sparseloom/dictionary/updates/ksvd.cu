// The sweep of ksvd.py. A block takes one problem's atoms in turn, and its warps share each atom's signals.
// Defined when compiling: REAL and WARPS.
#define ALL 0xffffffffu
typedef REAL real;
typedef long long wide;

__device__ __forceinline__ double warp_total(double x) {
  for (int d = 16; d; d >>= 1) x += __shfl_xor_sync(ALL, x, d);
  return x;
}

extern "C" __global__ void __launch_bounds__(32 * WARPS)
    sweep(const wide *__restrict__ starts, const wide *__restrict__ rows, const real *__restrict__ values,
          real *residuals, const double *__restrict__ pull, double penalty, int mirrored, int n_atoms, int pitch,
          const real *__restrict__ atoms, real *fitted, double *sums) {
  __shared__ double weights[WARPS], cosine;
  const int lane = threadIdx.x & 31, warp = threadIdx.x >> 5;
  sums += blockIdx.x * (wide)WARPS * pitch;
  for (wide k = blockIdx.x * (wide)n_atoms, stop = k + n_atoms; k < stop; k++) {
    const real *old = atoms + k * pitch;
    real *own = fitted + k * pitch;
    double weight = 0;
    for (int d = lane; d < pitch; d += 32) {
      real sum = 0;
      for (wide e = starts[k] + warp; e < starts[k + 1]; e += WARPS) {
        sum += values[e] * residuals[rows[e] * pitch + d];
        if (d == 0) weight += (double)values[e] * values[e];
      }
      sums[warp * pitch + d] = sum;
    }
    if (lane == 0) weights[warp] = weight;
    __syncthreads();
    if (warp == 0) {
      double square = 0, along = 0;
      weight = pull[k];
      for (int w = 0; w < WARPS; w++) weight += weights[w];
      for (int d = lane; d < pitch; d += 32) {
        double sum = 0;
        for (int w = 0; w < WARPS; w++) sum += sums[w * pitch + d];
        own[d] = old[d] + sum / weight;
        square += (double)own[d] * own[d], along += (double)own[d] * old[d];
      }
      const double norm = sqrt(warp_total(square));
      along = warp_total(along);
      for (int d = lane; d < pitch; d += 32) own[d] /= norm;
      if (lane == 0) cosine = along / norm;
    }
    __syncthreads();
    for (wide e = starts[k] + warp; e < starts[k + 1]; e += WARPS) {
      real *residual = residuals + rows[e] * pitch, product = 0;
      for (int d = lane; d < pitch; d += 32) product += residual[d] * own[d];
      const double best = warp_total(product) + values[e] * cosine;
      const real value = max(best - penalty, 0.0) + min(best + penalty, 0.0) * mirrored;
      for (int d = lane; d < pitch; d += 32) residual[d] += values[e] * old[d] - value * own[d];
    }
    __syncthreads();
  }
}
