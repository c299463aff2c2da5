// Runs a grid, block by block. Each thread is a fibre that runs alone until it meets a barrier or a warp intrinsic,
// and a warp runs as far as it can before the next one starts, so a missing barrier gives a wrong answer.
#include "threads.h"

#include <string.h>
#include <ucontext.h>

#include <algorithm>

constexpr unsigned MOST_THREADS = 1024, STACK_BYTES = 1 << 18;

dim3 threadIdx, blockIdx, blockDim, gridDim;
alignas(16) char dynamic_shared[227 * 1024];
unsigned current_lane, released_lanes;

namespace {

struct Fibre {
  void *resume[5];
  dim3 index;
  unsigned mask;
  uint64_t offer;
};

// Sets of lanes.
struct Warp {
  unsigned living, ready, at_intrinsic;
  Fibre lanes[32];
};

Warp warps[MOST_THREADS / 32], *warp;
Fibre scheduler;
uint64_t delivered[32];
void (*kernel)(void **);
void **arguments;
const char *fault;

#define FOR_LANES(lane, set) for (unsigned rest = set, lane; rest && (lane = __builtin_ctz(rest), 1); rest &= rest - 1)

// swapcontext would make a system call each time.
[[gnu::noipa]] void jump(Fibre &to) { __builtin_longjmp(to.resume, 1); }

[[gnu::noipa]] void run_next_lane(Fibre &from) {
  if (__builtin_setjmp(from.resume)) return;
  if (!warp->ready) jump(scheduler);
  current_lane = __builtin_ctz(warp->ready);
  warp->ready &= warp->ready - 1;
  threadIdx = warp->lanes[current_lane].index;
  jump(warp->lanes[current_lane]);
}

void yield() { run_next_lane(warp->lanes[current_lane]); }

void fibre_main() {
  for (;;) {
    yield();
    kernel(arguments);
    warp->living &= ~(1u << current_lane);
  }
}

// Fibres are kept between launches, parked at the top of fibre_main.
unsigned started;
[[gnu::noipa]] void start_fibre() {
  alignas(16) static char stacks[MOST_THREADS][STACK_BYTES + 320];  // staggered, or their tops share a cache set
  static ucontext_t context;
  warp = &warps[started / 32], current_lane = started % 32, warp->ready = 0;
  getcontext(&context);
  context.uc_stack.ss_sp = stacks[started++], context.uc_stack.ss_size = sizeof stacks[0];
  makecontext(&context, fibre_main, 0);
  if (!__builtin_setjmp(scheduler.resume)) setcontext(&context);
}

// Make ready each group of lanes that has wholly arrived at an intrinsic.
void release_lanes() {
  memset(delivered, 0xff, sizeof delivered);
  for (unsigned waiting = warp->at_intrinsic; waiting;) {
    const unsigned mask = warp->lanes[__builtin_ctz(waiting)].mask;
    unsigned group = 0;
    FOR_LANES(lane, waiting) if (warp->lanes[lane].mask == mask) {
      group |= 1u << lane;
      delivered[lane] = warp->lanes[lane].offer;
    }
    if (group == (mask & warp->living)) warp->ready |= group;
    waiting &= ~group;
  }
  released_lanes = warp->ready;
  warp->at_intrinsic &= ~warp->ready;
}

dim3 unravel(uint64_t flat, dim3 size) {
  return {unsigned(flat % size.x), unsigned(flat / size.x % size.y), unsigned(flat / size.x / size.y)};
}

void run_block_in_fibres(unsigned threads) {
  Warp *const end = warps + (threads + 31) / 32;
  for (warp = warps; warp < end; warp++)
    warp->living = ~0u >> (32 - std::min<unsigned>(threads - 32 * (warp - warps), 32)), warp->at_intrinsic = 0;
  while (std::any_of(warps, end, [](Warp &each) { return each.living; }))  // once for each __syncthreads
    for (warp = warps; warp < end; warp++) {
      for (warp->ready = warp->living; warp->ready; release_lanes()) run_next_lane(scheduler);
      if (warp->at_intrinsic) {
        fault = "the lanes at a warp intrinsic are not those of its mask";
        started = 0;
        return;
      }
    }
}

}  // namespace

const uint64_t *meet_warp(unsigned mask, uint64_t value) {
  Fibre &self = warp->lanes[current_lane];
  self.mask = mask, self.offer = value;
  warp->at_intrinsic |= 1u << current_lane;
  yield();
  return delivered;
}

void __syncthreads() { yield(); }

// Returns what went wrong, or null. Shared memory starts each block as NaN.
extern "C" const char *launch(void (*entry)(void **), void **given, const dim3 *shape, bool cooperative,
                              char *static_shared, size_t static_bytes, size_t dynamic_bytes) {
  kernel = entry, arguments = given, gridDim = shape[0], blockDim = shape[1], fault = nullptr;
  const unsigned threads = blockDim.x * blockDim.y * blockDim.z;
  while (cooperative && started < threads) start_fibre();
  for (unsigned thread = 0; thread < threads; thread++)
    warps[thread / 32].lanes[thread % 32].index = unravel(thread, blockDim);
  for (uint64_t block = 0; block < uint64_t(gridDim.x) * gridDim.y * gridDim.z && !fault; block++) {
    blockIdx = unravel(block, gridDim);
    memset(static_shared, 0xff, static_bytes);
    memset(dynamic_shared, 0xff, dynamic_bytes);
    if (cooperative)
      run_block_in_fibres(threads);
    else
      for (unsigned thread = 0; thread < threads; thread++)
        threadIdx = warps[thread / 32].lanes[thread % 32].index, kernel(arguments);
  }
  return fault;
}
