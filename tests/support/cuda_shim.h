// Just enough CUDA for omp.cu. The 32 lanes of a warp are fibres, and each runs alone until it meets a
// warp intrinsic, so a missing __syncwarp gives a wrong answer.
#include <ucontext.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <functional>
#include <utility>
#include <vector>

#define __global__
#define __device__
#define __forceinline__ inline
using std::fabs;

static struct { unsigned x; } threadIdx, blockIdx, blockDim, gridDim;
static double *shared, mailbox[32];
static ucontext_t scheduler, fibres[32];
static std::function<void()> body;
static bool running[32];

static void __syncwarp() { swapcontext(&fibres[threadIdx.x & 31], &scheduler); }

template <class T, class Read> T exchange(T value, Read read) {
  mailbox[threadIdx.x & 31] = value;
  __syncwarp();
  const T result = read();
  __syncwarp();
  return result;
}
template <class T> T __shfl_sync(unsigned, T v, int lane) { return exchange(v, [=] { return mailbox[lane]; }); }
template <class T> T __shfl_xor_sync(unsigned m, T v, int d) { return __shfl_sync(m, v, (threadIdx.x & 31) ^ d); }
template <class T> T __reduce_max_sync(unsigned, T v) { return exchange(v, [] { return std::ranges::max(mailbox); }); }
template <class T> T __reduce_min_sync(unsigned, T v) { return exchange(v, [] { return std::ranges::min(mailbox); }); }
static bool __any_sync(unsigned m, bool v) { return __reduce_max_sync(m, int(v)); }
static unsigned __float_as_uint(float v) { return std::bit_cast<unsigned>(v); }
static float __uint_as_float(unsigned v) { return std::bit_cast<float>(v); }
template <class T> T rsqrt(T v) { return 1 / std::sqrt(v); }

static void run_warp(unsigned first) {
  static char stacks[32][1 << 17];
  for (int lane = 0; lane < 32; lane++) {
    getcontext(&fibres[lane]);
    fibres[lane].uc_stack = {stacks[lane], 0, sizeof stacks[lane]};
    fibres[lane].uc_link = &scheduler;
    makecontext(&fibres[lane], [] { body(), running[threadIdx.x & 31] = false; }, 0);
    running[lane] = true;
  }
  while (std::ranges::count(running, true))
    for (int lane = 0; lane < 32; lane++)
      if (running[lane]) threadIdx.x = first + lane, swapcontext(&scheduler, &fibres[lane]);
}

template <class... A>
int launch(void (*kernel)(A...), int grid, int block, int bytes, int count, void **slots, long *sizes) {
  const std::vector<long> expected{sizeof(A)...};
  if (expected != std::vector<long>(sizes, sizes + count)) return 0;
  body = [=] { [=]<size_t... I>(std::index_sequence<I...>) { kernel(*(A *)slots[I]...); }(std::index_sequence_for<A...>{}); };
  std::vector<double> memory(bytes / 8 + 1, NAN);
  shared = memory.data(), gridDim.x = grid, blockDim.x = block;
  for (blockIdx.x = 0; blockIdx.x < gridDim.x; blockIdx.x++)
    for (int first = 0; first < block; first += 32) run_warp(first);
  return 1;
}

#define EXPORT(name)                                                                           \
  extern "C" int launch_##name(int grid, int block, int bytes, int count, void **slots, long *sizes) { \
    return launch(name, grid, block, bytes, count, slots, sizes);                              \
  }
