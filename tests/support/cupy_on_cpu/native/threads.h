// What kernels and the scheduler in threads.cpp share.
#pragma once
#include <stdint.h>

struct dim3 {
  unsigned x, y, z;
};

#pragma GCC visibility push(default)
extern "C" {
extern dim3 threadIdx, blockIdx, blockDim, gridDim;
extern char dynamic_shared[];
extern unsigned current_lane, released_lanes;  // the latter: a set, without the lanes that have exited

// Wait for the lanes of `mask`, and return the values that they offered, by lane.
const uint64_t *meet_warp(unsigned mask, uint64_t value);
void __syncthreads();
}
#pragma GCC visibility pop
