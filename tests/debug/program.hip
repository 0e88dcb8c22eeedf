// Calls, nested inlining, blocks and a label. The sites are assembly, so that -O0 has them too.
#include "../../fixtures/src/device.h"

#define INLINE static __device__ inline __attribute__((always_inline))

// The compiler does not see how long a repeated site is.
#ifndef REPEAT
#define REPEAT "1"
#endif

typedef int Pair __attribute__((ext_vector_type(2)));

INLINE Pair load(int at) {
  Pair pair;
  asm volatile("ds_load_2addr_b32 %0, %1 offset1:3\ns_wait_dscnt 0" : "=&v"(pair) : "v"(at));
  return pair;
}

INLINE int sum(int at) {
  Pair pair = load(at);
  return pair.x + pair.y;
}

__device__ NOINLINE int untouched(int value) { return value * 7 + 1; }

__device__ NOINLINE int cold(int at) {
  int first = sum(at);
  if (first > 9) {
    int second = untouched(first);
    return second - sum(at + 8);
  }
  return first;
}

__device__ NOINLINE int hot(int at, int rounds) {
  int total = 0;
  for (int round = 0; round < rounds; ++round) {
    int step = sum(at + round);
    if (step < 0)
      goto done;
    total += cold(step);
  }
  total *= 3;
done:
  return total;
}

__global__ void looping(int *out, int rounds) {
  int total = hot(lane(), rounds);
  for (int round = 0; round < rounds; ++round) {
    Pair pair;
    asm volatile(".rept " REPEAT "\nds_load_2addr_b32 %0, %1 offset1:5\n.endr\ns_wait_dscnt 0"
                 : "=&v"(pair)
                 : "v"(total));
    total += pair.x ^ untouched(pair.y) ^ sum(round);
  }
  out[lane()] = total;
}

__global__ void straight(int *out) { out[lane()] = sum(lane()) + cold(out[0]); }

__global__ void clean(int *out) { out[lane()] = untouched(out[0]); }
