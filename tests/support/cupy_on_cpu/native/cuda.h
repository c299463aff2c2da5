// CUDA C++ for g++. What is missing here fails to compile.
#pragma once
#include <math.h>
#include <stddef.h>
#include <string.h>

#include <type_traits>
#include <utility>

#include "threads.h"

#define __global__ inline
#define __device__
#define __host__
#define __constant__ const
#define __forceinline__ inline
#define __launch_bounds__(...)
#define __align__(bytes) __attribute__((aligned(bytes)))
#define __shared__ __align__(16) static

constexpr int warpSize = 32;

#define VECTORS(name, T)                                              \
  struct alignas(2 * sizeof(T)) name##2 { T x, y; };                  \
  struct alignas(16) name##4 { T x, y, z, w; };                       \
  inline name##2 make_##name##2(T x, T y) { return {x, y}; }          \
  inline name##4 make_##name##4(T x, T y, T z, T w) { return {x, y, z, w}; }
VECTORS(int, int) VECTORS(uint, unsigned) VECTORS(float, float) VECTORS(double, double)
#undef VECTORS

// Bits and arithmetic

template <class To, class From> To same_bits(From from) {
  To to{};
  memcpy(&to, &from, sizeof(To) < sizeof(From) ? sizeof(To) : sizeof(From));
  return to;
}
inline int __float_as_int(float x) { return same_bits<int>(x); }
inline unsigned __float_as_uint(float x) { return same_bits<unsigned>(x); }
inline long long __double_as_longlong(double x) { return same_bits<long long>(x); }
inline float __int_as_float(int x) { return same_bits<float>(x); }
inline float __uint_as_float(unsigned x) { return same_bits<float>(x); }
inline double __longlong_as_double(long long x) { return same_bits<double>(x); }
inline int __float2int_rn(float x) { return lrintf(x); }
inline long long __float2ll_rn(float x) { return llrintf(x); }
inline long long __double2ll_rn(double x) { return llrint(x); }
inline int __popc(unsigned x) { return __builtin_popcount(x); }
inline int __popcll(unsigned long long x) { return __builtin_popcountll(x); }
inline int __ffs(int x) { return __builtin_ffs(x); }
inline int __ffsll(long long x) { return __builtin_ffsll(x); }
inline int __clz(int x) { return x ? __builtin_clz(x) : 32; }
inline int __clzll(long long x) { return x ? __builtin_clzll(x) : 64; }
inline float rsqrtf(float x) { return 1 / sqrtf(x); }
inline float rsqrt(float x) { return rsqrtf(x); }
inline double rsqrt(double x) { return 1 / sqrt(x); }
template <class T> T __ldg(const T *address) { return *address; }

// As on a card, a NaN loses to any number.
template <class A, class B>
using Number = std::enable_if_t<std::is_arithmetic_v<A> && std::is_arithmetic_v<B>, std::common_type_t<A, B>>;
template <class A, class B> Number<A, B> max(A a, B b) { return a < b || a != a ? b : a; }
template <class A, class B> Number<A, B> min(A a, B b) { return b < a || a != a ? b : a; }

// Warps

inline void __syncwarp(unsigned mask = ~0u) { meet_warp(mask, 0); }

// `source` is a lane of the same segment of `width` lanes; if it is not, a lane keeps its own value.
template <class T> auto shuffle(unsigned mask, T value, int source, int width) {
  using Promoted = decltype(+value);
  static_assert(std::is_arithmetic_v<T>);
  const uint64_t *offered = meet_warp(mask, same_bits<uint64_t>(Promoted(value)));
  if ((source ^ current_lane) >= unsigned(width)) return Promoted(value);
  return same_bits<Promoted>(mask >> source & 1 ? offered[source] : ~0ull);
}
template <class T> auto __shfl_sync(unsigned mask, T value, int lane, int width = 32) {
  return shuffle(mask, value, (current_lane & -width) + (lane & (width - 1)), width);
}
template <class T> auto __shfl_up_sync(unsigned mask, T value, unsigned delta, int width = 32) {
  return shuffle(mask, value, current_lane - delta, width);
}
template <class T> auto __shfl_down_sync(unsigned mask, T value, unsigned delta, int width = 32) {
  return shuffle(mask, value, current_lane + delta, width);
}
template <class T> auto __shfl_xor_sync(unsigned mask, T value, int bits, int width = 32) {
  return shuffle(mask, value, current_lane ^ bits, bits < width || (current_lane ^ bits) > current_lane ? width : 32);
}

template <class T, class Combine> T fold_warp(unsigned mask, T value, Combine combine) {
  const uint64_t *offered = meet_warp(mask, value);
  for (unsigned rest = mask & released_lanes & ~(1u << current_lane); rest; rest &= rest - 1)
    value = combine(value, T(offered[__builtin_ctz(rest)]));
  return value;
}
inline unsigned __ballot_sync(unsigned mask, int vote) {
  return fold_warp(mask, unsigned(vote != 0) << current_lane, [](unsigned a, unsigned b) { return a | b; });
}
inline int __any_sync(unsigned mask, int vote) { return __ballot_sync(mask, vote) != 0; }
inline int __all_sync(unsigned mask, int vote) { return !__any_sync(mask, !vote); }

#if __CUDA_ARCH__ >= 800
#define REDUCTIONS(T)                                                                                          \
  inline T __reduce_add_sync(unsigned m, T x) { return fold_warp(m, x, [](T a, T b) { return a + b; }); }      \
  inline T __reduce_min_sync(unsigned m, T x) { return fold_warp(m, x, [](T a, T b) { return min(a, b); }); }  \
  inline T __reduce_max_sync(unsigned m, T x) { return fold_warp(m, x, [](T a, T b) { return max(a, b); }); }
REDUCTIONS(int) REDUCTIONS(unsigned)
#undef REDUCTIONS
#endif

// Atomics, for the types that CUDA has them for. One thread runs at a time.

#define ATOMIC(name, T, result)        \
  inline T name(T *address, T value) { \
    const T old = *address;            \
    *address = result;                 \
    return old;                        \
  }
#define INTEGER_ATOMICS(T)                                                                        \
  ATOMIC(atomicAdd, T, old + value) ATOMIC(atomicExch, T, value)                                  \
  ATOMIC(atomicMin, T, min(old, value)) ATOMIC(atomicMax, T, max(old, value))                     \
  ATOMIC(atomicAnd, T, old & value) ATOMIC(atomicOr, T, old | value)                              \
  inline T atomicCAS(T *address, T expected, T value) {                                           \
    return atomicExch(address, *address == expected ? value : *address);                          \
  }
INTEGER_ATOMICS(int) INTEGER_ATOMICS(unsigned) INTEGER_ATOMICS(unsigned long long)
ATOMIC(atomicMin, long long, min(old, value)) ATOMIC(atomicMax, long long, max(old, value))
ATOMIC(atomicAdd, float, old + value) ATOMIC(atomicAdd, double, old + value) ATOMIC(atomicExch, float, value)
#undef INTEGER_ATOMICS
#undef ATOMIC
inline void __threadfence() {}
inline void __threadfence_block() {}

// What kernels.py needs of one kernel

template <class... Parameters, size_t... I>
void call_with(void (*kernel)(Parameters...), void **arguments, std::index_sequence<I...>) {
  kernel(*(Parameters *)arguments[I]...);
}
template <class... Parameters> void call_with(void (*kernel)(Parameters...), void **arguments) {
  call_with(kernel, arguments, std::index_sequence_for<Parameters...>{});
}

struct Parameter {
  int is_pointer, kind, bytes;  // the last two of what is pointed to; the kind is 'f', 'i' or '?'
};
template <class T> constexpr Parameter describe() {
  using Pointee = std::remove_pointer_t<T>;
  using Value = std::conditional_t<std::is_void_v<Pointee>, dim3, Pointee>;
  return {std::is_pointer_v<T>, std::is_floating_point_v<Value> ? 'f' : std::is_integral_v<Value> ? 'i' : '?',
          sizeof(Value)};
}
template <class... Parameters> int list_parameters(void (*)(Parameters...), Parameter *list) {
  ((*list++ = describe<Parameters>()), ...);
  return sizeof...(Parameters);
}

// The library's only variables without a value are the kernel's __shared__ ones.
extern "C" char __bss_start[] __attribute__((visibility("hidden"))), _end[] __attribute__((visibility("hidden")));

#define EXPORTED extern "C" __attribute__((visibility("default")))
#define EXPORT_KERNEL(...)                                                         \
  EXPORTED void kernel_entry(void **arguments) { call_with(__VA_ARGS__, arguments); } \
  EXPORTED void static_shared(char **range) { range[0] = __bss_start, range[1] = _end; } \
  EXPORTED int kernel_parameters(Parameter *list) { return list_parameters(__VA_ARGS__, list); }
