// Each signal's product with each atom, summed in the order of their entries. The order in cuBLAS may follow the
// number of signals, and then how they are cut into shards would change which atoms they choose.
// Defined when compiling: REAL.
#define TILE 128  // signals and atoms of a block, which has 16 by 16 threads
#define DEPTH 16  // entries at a time
typedef REAL real;
typedef long long wide;

// A thread has rows h, h + 16, ... of a tile. They lie in two runs of four, so that it reads them as vectors.
__device__ __forceinline__ int place(int h, int own) { return 4 * h + own % 4 + own / 4 * 64; }

extern "C" __global__ void __launch_bounds__(256)
    correlate(const real *__restrict__ signals, int count, const real *__restrict__ atoms, int n_atoms, int length,
              real *__restrict__ out) {
  alignas(16) __shared__ real left[DEPTH][TILE + 4];
  alignas(16) __shared__ real right[DEPTH][TILE + 4];
  const int across = (n_atoms + TILE - 1) / TILE, down = (count + TILE - 1) / TILE;
  const int x = threadIdx.x % 16, y = threadIdx.x / 16;
  const int first_atom = blockIdx.x % across * TILE, first_signal = blockIdx.x / across % down * TILE;
  const wide problem = blockIdx.x / across / down;
  const int live_signals = count - first_signal, live_atoms = n_atoms - first_atom;
  signals += (problem * count + first_signal) * length, atoms += (problem * n_atoms + first_atom) * length;
  out += (problem * count + first_signal) * n_atoms + first_atom;
  real sums[8][8] = {};
  for (int start = 0; start < length; start += DEPTH) {
#pragma unroll
    for (int own = 0; own < 8; own++) {
      const int row = y + 16 * own, d = start + x;
      left[x][place(y, own)] = row < live_signals && d < length ? signals[row * length + d] : 0;
      right[x][place(y, own)] = row < live_atoms && d < length ? atoms[row * length + d] : 0;
    }
    __syncthreads();
#pragma unroll
    for (int d = 0; d < DEPTH; d++)
#pragma unroll
      for (int i = 0; i < 8; i++)
#pragma unroll
        for (int j = 0; j < 8; j++) sums[i][j] += left[d][place(y, i)] * right[d][place(x, j)];
    __syncthreads();
  }
#pragma unroll
  for (int i = 0; i < 8; i++)
#pragma unroll
    for (int j = 0; j < 8; j++)
      if (y + 16 * i < live_signals && x + 16 * j < live_atoms) out[(y + 16 * i) * n_atoms + x + 16 * j] = sums[i][j];
}
