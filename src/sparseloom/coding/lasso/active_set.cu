// The method of active_set.py, with a warp for each signal and one new atom for each pass.
// Defined when compiling: the constants of coder.py.
#define EACH(u, count) for (int u = threadIdx.x; u < (count); u += 32)

struct Signal {
  const real *start, *gram;   // its correlations, and the problem's Gram matrix
  const real *mask, *scales;  // null without a mask
  const real *atoms, *columns;
  int length;
  __device__ real scale(int k) const { return mask ? scales[k] : 1; }
  __device__ real overlap(int j, int k) const {
    if (!mask) return gram[j * (wide)K + k];
    real sum = 0;
    for (int d = 0; d < length; d++) sum += mask[d] * atoms[j * length + d] * atoms[k * length + d];
    return sum;
  }
};

// The active atoms, and J (see ../factor.py). Lanes meet at the end of whatever writes to these.
struct Active {
  real *J, *x, *signs, *slopes, *move, *along, *overlaps, *c, *fit;
  int *chosen, pitch, count;

  __device__ real inner(const real *a, const real *b) const {
    real sum = 0;
    EACH(u, count) sum += a[u] * b[u];
    return warp_sum(sum);
  }

  // out = J in, or with the steps the other way round, J' in.
  __device__ void times(const real *in, real *out, int out_step, int in_step) const {
    EACH(u, count) {
      real sum = 0;
      for (int v = 0; v < count; v++) sum += J[u * out_step + v * in_step] * in[v];
      out[u] = sum;
    }
    __syncwarp();
  }

  __device__ void solve(const real *target, real *out) const {
    times(target, along, pitch, 1);
    times(along, out, 1, pitch);
  }

  // Add atom j to J. Returns whether it is a mixture of the others.
  __device__ bool append(const Signal &signal, int j, bool full, real min_pivot) {
    EACH(u, count) overlaps[u] = signal.overlap(j, chosen[u]);
    __syncwarp();
    solve(overlaps, move);
    const real square = signal.overlap(j, j), pivot = square - inner(along, along);
    const real least = min_pivot * (square + (real)MIXING * inner(move, move));
    const bool mixture = full || !(pivot > least);
    const real scale = 1 / sqrt(mixture ? least : pivot);
    EACH(u, count) J[count * pitch + u] = -move[u] * scale, J[u * pitch + count] = 0;
    if (threadIdx.x == 0) J[count * pitch + count] = scale;
    count++;
    __syncwarp();
    return mixture;
  }

  // Drop an atom, and put the last in its place.
  __device__ void remove(int place) {
    const int last = count - 1;
    EACH(d, count) along[d] = J[d * pitch + place];
    __syncwarp();
    const real end = along[last], norm = copysign(sqrt(inner(along, along)), end);
    __syncwarp();
    if (threadIdx.x == 0) along[last] = end + norm;
    __syncwarp();
    times(along, move, 1, pitch);
    const real weight = -1 / (norm * (end + norm));
    EACH(d, last) {
      for (int u = 0; u < count; u++) J[d * pitch + u] += weight * along[d] * move[u];
      J[d * pitch + place] = J[d * pitch + last];
    }
    if (threadIdx.x == 0)
      chosen[place] = chosen[last], x[place] = x[last], signs[place] = signs[last], slopes[place] = slopes[last];
    count--;
    __syncwarp();
  }

  // Go to the optimum of those atoms that can keep their signs. Nothing moves if more than `room` would stay.
  __device__ void descend(int room) {
    for (;;) {
      solve(slopes, move);
      real share = 1;
      int place = -1;
      EACH(u, count)
        if ((x[u] + move[u]) * signs[u] < 0 && x[u] / -move[u] <= share) share = x[u] / -move[u], place = u;
      for (int d = 16; d; d >>= 1) {
        const real other = __shfl_xor_sync(ALL, share, d);
        const int other_place = __shfl_xor_sync(ALL, place, d);
        if (other < share || (other == share && other_place > place)) share = other, place = other_place;
      }
      if (place < 0 && count > room) return;
      EACH(u, count) x[u] += share * move[u], slopes[u] *= 1 - share;
      __syncwarp();
      if (place < 0) return;
      remove(place);
    }
  }

  // Set the correlations with the residual.
  __device__ void correlate(const Signal &signal) const {
    if (signal.mask) {
      EACH(d, signal.length) {
        real sum = 0;
        for (int u = 0; u < count; u++) sum += x[u] * signal.atoms[chosen[u] * signal.length + d];
        fit[d] = sum * signal.mask[d];
      }
      __syncwarp();
    }
    EACH(k, K) {
      real sum = signal.start[k];
      if (!signal.mask)
        for (int u = 0; u < count; u++) sum -= x[u] * signal.gram[chosen[u] * (wide)K + k];
      else if (count)
        for (int d = 0; d < signal.length; d++) sum -= fit[d] * signal.columns[d * (wide)K + k];
      c[k] = sum;
    }
    __syncwarp();
  }
};

// A block is one warp, whose state is in shared memory or, if `spill` is not null, there. A signal that needs more
// than `room` atoms gets the count -1, as does one that is given up. With `leftovers`, only those are coded.
extern "C" __global__ void __launch_bounds__(32)
    active_set(PROBLEM_ARGUMENTS, real *spill, const real *__restrict__ masks, const real *__restrict__ scales,
               const real *__restrict__ columns, const real *__restrict__ atoms, const real *__restrict__ penalties,
               int nonnegative, int stop_at, double coarsest, double least_penalty, double least_energy,
               double most_energy, int room, int pitch, int leftovers) {
  extern __shared__ double shared[];
  real *J = spill ? spill + blockIdx.x * ((pitch + 7) * (wide)pitch + K + length) : (real *)shared;
  real *rows = J + pitch * (wide)pitch, *c = rows + 7 * pitch;
  Active a{J, rows, rows + pitch, rows + 2 * pitch, rows + 3 * pitch, rows + 4 * pitch, rows + 5 * pitch, c, c + K,
           (int *)(rows + 6 * pitch), pitch, 0};
  for (wide i = blockIdx.x; i < n; i += gridDim.x) {
    if (leftovers && counts[i] >= 0) continue;
    const wide problem = (int)i / per_problem, table = problem * K * length;
    const Signal signal{correlations + i * K, gram + problem * K * K, masks ? masks + i * length : nullptr,
                        masks ? scales + i * K : nullptr, atoms + table, masks ? columns + table : nullptr, length};
    const double energy = energy_of(signals + i * length, length), norm = sqrt(energy);
    int known = 0;
    EACH(d, length) known += !masks || signal.mask[d] != 0;
    const int rank = min(most, warp_sum(known));
    double error = energy, precision = min_correlation, level = norm * FIRST_LEVEL;
    bool given_up = false;
    a.count = 0;
    for (int steps = 1; energy > bound && energy > least_energy && energy < most_energy; steps++) {
      if (!(level > least_penalty)) level = 0;
      a.correlate(signal);
      real peak = 0, steepest = 0;
      double explained = 0;
      int j = 0, unused = 0;
      EACH(k, K) {
        const real excess = ((nonnegative ? c[k] : fabs(c[k])) - max(penalties[k], (real)level)) * signal.scale(k);
        if (excess > peak) peak = excess, j = k;
      }
      EACH(u, a.count) {
        const int k = a.chosen[u];
        a.slopes[u] = c[k] - a.signs[u] * max(penalties[k], (real)level);
        steepest = max(steepest, fabs(a.slopes[u]) * signal.scale(k));
        explained += a.x[u] * ((double)signal.start[k] + c[k]);
      }
      __syncwarp();
      warp_best(peak, j), warp_best(steepest, unused);
      error = energy - warp_sum(explained);
      const double tolerance = precision * (norm + a.inner(a.x, a.signs));
      if (steps > PATIENCE * (most + 1)) precision *= 2;
      if ((given_up = tolerance > coarsest)) break;
      const bool wanted = peak > tolerance && a.count < stop_at && (error > bound || bound == 0);
      if (!wanted || steepest > max(tolerance, SETTLED * peak)) {
        if (steepest > tolerance) a.descend(most);
        else if (level > 0) level *= NEXT_LEVEL * (level > tolerance);
        else break;
        continue;
      }
      const int t = a.count;
      if ((given_up = t == room && t < rank)) break;
      const bool mixture = a.append(signal, j, t == rank, min_pivot);
      if ((given_up = mixture && !isinf(coarsest))) break;
      if (threadIdx.x == 0) {
        a.chosen[t] = j, a.x[t] = 0, a.signs[t] = copysign((real)1, c[j]);
        a.slopes[t] = c[j] - a.signs[t] * max(penalties[j], (real)level);
      }
      __syncwarp();
      a.descend(mixture ? t : most);
      if (!mixture) continue;
      if (a.count > t) precision = max(precision, 2 * peak / norm);
      const int kept = min(a.count, t);
      for (a.count = 0; a.count < kept;) a.append(signal, a.chosen[a.count], false, min_pivot);
    }
    EACH(u, a.count * !given_up) support[i * most + u] = a.chosen[u], values[i * most + u] = a.x[u];
    __syncwarp();
    if (threadIdx.x == 0) counts[i] = given_up ? -1 : a.count, energies[i] = energy, errors[i] = error > 0 ? error : 0;
  }
}
