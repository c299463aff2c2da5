// Batch-OMP. Row t of the basis is every atom's component along the t-th orthonormal direction of the chosen atoms.
// Defined when compiling: for `in_registers`, S (the most atoms that it picks) and WARPS.

#if S > 0
#define TEAM (32 * WARPS)
#define PER ((K + TEAM - 1) / TEAM)
#define HELD(p) (TEAM * (p + 1) <= K || thread + TEAM * p < K)

// Copy out this thread's atom p, for FIRST <= p < STOP. It takes branches, since a run-time index would move the basis
// out of registers, and `volatile`, since wider stores would need a second copy of it.
template <int FIRST, int STOP>
__device__ __forceinline__ void publish(int p, const real (&basis)[S][PER], const real (&c)[PER], int t, volatile real *row) {
  if constexpr (STOP - FIRST > 1) {
    constexpr int MIDDLE = (FIRST + STOP) / 2;
    p < MIDDLE ? publish<FIRST, MIDDLE>(p, basis, c, t, row) : publish<MIDDLE, STOP>(p, basis, c, t, row);
  } else {
#pragma unroll
    for (int u = 0; u < S; u++)
      if (u <= t) row[u] = u < t ? basis[u][FIRST] : c[FIRST];
  }
}

// One block codes one signal, and thread h keeps atoms h, h + TEAM, ... in its registers.
// A signal that needs more than S atoms gets the count -1.
extern "C" __global__ void __launch_bounds__(TEAM) in_registers(PROBLEM_ARGUMENTS) {
  // Row t: the t-th chosen atom along the earlier directions, then its correlation.
  __shared__ real factor[S][(S + 3) / 4 * 4], tops[WARPS];
  __shared__ int leaders[WARPS];
  const int thread = threadIdx.x, lane = thread & 31;
  const wide i = blockIdx.x;
  real c[PER], basis[S][PER];
#pragma unroll
  for (int p = 0; p < PER; p++) c[p] = HELD(p) ? correlations[i * K + thread + TEAM * p] : 0;
  gram += (wide)(blockIdx.x / per_problem) * K * K + thread;
  const double energy = energy_of(signals + i * length, length);
  const real floor = min_correlation * sqrt(energy), least_pivot = min_pivot;
  double error = energy;
  real my_step = 0, my_inverse = 0;  // lane t keeps those of the t-th chosen atom
  int mine = -1, used = 0;
  bool done = !(error > bound);
#pragma unroll
  for (int t = 0; t < S; t++) {
    if (done) break;
    real top = 0;
    int place = 0;
#pragma unroll
    for (int p = 0; p < PER; p++)
      if (fabs(c[p]) > top) top = fabs(c[p]), place = p;
    int j = thread + TEAM * place;
    warp_best(top, j);
    if (WARPS > 1) {
      if (lane == 0) tops[thread >> 5] = top, leaders[thread >> 5] = j;
      __syncthreads();
      top = tops[lane % WARPS], j = leaders[lane % WARPS];
      warp_best(top, j);
    }
#pragma unroll
    for (int p = 0; p < PER; p++) basis[t][p] = HELD(p) ? gram[j * K + TEAM * p] : 0;
    if (j == thread + TEAM * place) publish<0, PER>(place, basis, c, t, factor[t]);
    __syncthreads();
    real pivot = 1;
#pragma unroll
    for (int u = 0; u < t; u++) {
      const real along = factor[t][u];
      pivot -= along * along;
#pragma unroll
      for (int p = 0; p < PER; p++) basis[t][p] -= along * basis[u][p];
    }
    done = __any_sync(ALL, mine == j) || !(top > floor) || !(pivot > least_pivot);
    if (done) break;
    const real inverse = rsqrt(pivot), step = factor[t][t] * inverse;
#pragma unroll
    for (int p = 0; p < PER; p++) basis[t][p] *= inverse, c[p] -= step * basis[t][p];
    error -= (double)step * step;
    if (lane == t) mine = j, my_step = step, my_inverse = inverse;
    used = t + 1;
    done = used == most || (error <= bound && bound > 0);
  }
  if (thread >= 32) return;
  for (int t = used - 1; t > 0; t--) {
    const real solved = __shfl_sync(ALL, my_step * my_inverse, t);
    if (lane < t) my_step -= factor[t][lane] * solved;
  }
  if (lane < used) support[i * most + lane] = mine, values[i * most + lane] = my_step * my_inverse;
  if (lane == 0) counts[i] = done ? used : -1, energies[i] = energy, errors[i] = error > 0 ? error : 0;
}
#endif

// Any size, and masks: one warp codes one signal, or with `leftovers` only one whose count is -1. It has `most` + 2
// rows of state, in shared memory or, if `spill` is not null, there. With masks, `scales` holds the reciprocal norms
// of the masked atoms, and rows of the signal's own Gram matrix are made from `columns`, the transposed atoms.
extern "C" __global__ void in_memory(PROBLEM_ARGUMENTS, real *spill, const real *__restrict__ masks,
                                     const real *__restrict__ scales, const real *__restrict__ columns,
                                     int leftovers) {
  extern __shared__ double shared[];
  const int lane = threadIdx.x & 31;
  const wide warp = (blockIdx.x * (wide)blockDim.x + threadIdx.x) >> 5, state = (most + 2) * (wide)K;
  real *c = spill ? spill + warp * state : (real *)shared + (threadIdx.x >> 5) * state;
  real *inverses = c + K, *basis = c + 2 * K;
  for (wide i = warp; i < n; i += gridDim.x * (wide)blockDim.x >> 5) {
    if (leftovers && counts[i] >= 0) continue;
    const real *scale = masks ? scales + i * K : nullptr;
    int *chosen = support + i * most, t = 0;
    real *x = values + i * most;
    double error = energy_of(signals + i * length, length);
    if (lane == 0) energies[i] = error;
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
