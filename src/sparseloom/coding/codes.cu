// What is done with sparse codes. Row i uses atoms support[i * most + u], for u below counts[i].
// Defined when compiling: REAL.
#define ALL 0xffffffffu
#define SURVEYORS 1024
typedef REAL real;
typedef long long wide;

#define CODES const int *__restrict__ support, const real *__restrict__ values, const int *__restrict__ counts, int most

__device__ __forceinline__ wide global_thread() { return blockIdx.x * (wide)blockDim.x + threadIdx.x; }

__device__ __forceinline__ real combination(CODES, wide i, const real *atoms, int length, int d) {
  real sum = 0;
  for (int u = 0; u < counts[i]; u++) sum += values[i * most + u] * atoms[support[i * most + u] * length + d];
  return sum;
}

// A thread for each entry of each signal.
extern "C" __global__ void decode(CODES, int n, int per_problem, const real *__restrict__ atoms, int n_atoms, int length,
                                  real *out) {
  const wide slot = global_thread(), i = slot / length;
  if (i >= n) return;
  atoms += (wide)((int)i / per_problem) * n_atoms * length;
  out[slot] = combination(support, values, counts, most, i, atoms, length, slot - i * length);
}

// A thread for each signal, which it reads only if the energy leaves open that it is zero.
extern "C" __global__ void out_of_range(const real *__restrict__ signals, int n, int length,
                                        const double *__restrict__ energies, double least, double most, bool *out) {
  const wide i = global_thread();
  if (i >= n) return;
  bool outside = !(energies[i] > least && energies[i] < most);
  if (energies[i] == 0) {
    outside = false;
    for (int d = 0; d < length; d++) outside |= signals[i * length + d] != 0;
  }
  out[i] = outside;
}

// A thread for each place in each row.
extern "C" __global__ void compact(CODES, int n, const int *__restrict__ starts, int *used_support, real *used_values) {
  const wide slot = global_thread(), i = slot / most, u = slot - i * most;
  if (i < n && u < counts[i]) used_support[starts[i] + u] = support[slot], used_values[starts[i] + u] = values[slot];
}

// A warp for each signal y with code x adds x'y, and one triangle of x'x, to (problems, n_atoms, length + n_atoms) sums.
// Terms are rounded to one grid, on which sums up to 8 times `energies` are exact, so their order does not matter.
extern "C" __global__ void add_moments(CODES, int n, int per_problem, const real *__restrict__ signals, int n_atoms,
                                       int length, const double *__restrict__ energies, double *sums) {
  const wide i = global_thread() >> 5;
  if (i >= n || !counts[i]) return;
  const int lane = threadIdx.x & 31, count = counts[i], problem = (int)i / per_problem, pitch = length + n_atoms;
  const double rounder = ldexp(1.5, ilogb(energies[problem]) + 3);
  support += i * most, values += i * most, sums += (wide)problem * n_atoms * pitch;
  for (int d = lane; d < length; d += 32) {
    const double y = signals[i * length + d];
    for (int u = 0; u < count; u++) atomicAdd(sums + support[u] * pitch + d, (values[u] * y + rounder) - rounder);
  }
  for (int pair = lane; pair < count * count; pair += 32) {
    const int u = pair / count, v = pair % count;
    const double product = (u == v ? 0.5 : 1.0) * values[u] * values[v];
    if (v <= u) atomicAdd(sums + support[u] * pitch + length + support[v], (product + rounder) - rounder);
  }
}

struct Ranked {
  double error;
  int signal;
  __device__ bool before(Ranked other) const {
    return error > other.error || (error == other.error && signal < other.signal);
  }
};

__device__ __forceinline__ Ranked warp_first(Ranked own) {
  for (int d = 16; d; d >>= 1) {
    const Ranked other{__shfl_xor_sync(ALL, own.error, d), __shfl_xor_sync(ALL, own.signal, d)};
    if (other.before(own)) own = other;
  }
  return own;
}

__device__ __forceinline__ double block_sum(double x, double *mail) {
  for (int round = 0; round < 2; round++) {
    for (int d = 16; d; d >>= 1) x += __shfl_xor_sync(ALL, x, d);
    if (round) break;
    if (threadIdx.x % 32 == 0) mail[threadIdx.x >> 5] = x;
    __syncthreads();
    x = mail[threadIdx.x & 31];
  }
  return x;
}

// A block for each problem totals its energy and error, and finds the residuals of its `wanted` worst signals.
// Thread h watches signals h, h + SURVEYORS, ..., and when its worst is taken, its warp looks for its next.
extern "C" __global__ void __launch_bounds__(SURVEYORS)
    survey(CODES, const double *__restrict__ energies, const double *__restrict__ errors, int per_problem,
           const real *__restrict__ signals, const real *__restrict__ atoms, int n_atoms, int length, int wanted,
           double *energy_sums, double *error_sums, real *misfits, double *misfit_errors) {
  __shared__ double mail[2][32];
  __shared__ Ranked leaders[32];
  __shared__ int taken[32];
  const int thread = threadIdx.x, lane = thread & 31;
  const wide problem = blockIdx.x, first = problem * per_problem;
  double energy = 0, error = 0;
  Ranked own{-1, 0};
#pragma unroll 8
  for (int i = thread; i < per_problem; i += SURVEYORS) {
    energy += energies[first + i], error += errors[first + i];
    if (errors[first + i] > own.error) own = {errors[first + i], i};
  }
  energy = block_sum(energy, mail[0]), error = block_sum(error, mail[1]);
  if (thread == 0) energy_sums[problem] = energy, error_sums[problem] = error;
  Ranked leader = warp_first(own);
  for (int place = 0; place < wanted; place++) {
    if (lane == 0) leaders[thread >> 5] = leader;
    __syncthreads();
    const Ranked worst = warp_first(leaders[lane]);
    if (thread == 0) taken[place] = worst.signal, misfit_errors[problem * wanted + place] = worst.error;
    const int watcher = worst.signal % SURVEYORS;
    if (watcher >> 5 == thread >> 5) {
      Ranked next{-1, 0};
      for (int i = watcher + lane * SURVEYORS; i < per_problem; i += 32 * SURVEYORS) {
        const Ranked candidate{errors[first + i], i};
        if (worst.before(candidate) && candidate.before(next)) next = candidate;
      }
      next = warp_first(next);
      if (thread == watcher) own = next;
      leader = warp_first(own);
    }
    __syncthreads();
  }
  atoms += problem * n_atoms * length;
  for (int slot = thread; slot < wanted * length; slot += SURVEYORS) {
    const wide i = first + taken[slot / length], d = slot % length;
    misfits[problem * wanted * length + slot] =
        signals[i * length + d] - combination(support, values, counts, most, i, atoms, length, d);
  }
}
