// No function's own address is ever stored. Two come from a table of distances, and two carry a tag.
#include "compiled/device.h"

// The store grows, in a loop, which is a reason to move the function.
#define CALLEE(name, added)                                                   \
  extern "C" DEVICE NOINLINE u32 name(PARAMETERS) {                           \
    _Pragma("nounroll") for (u32 i = 0; i < depth; i++)                       \
        __asm volatile("ds_store_2addr_b32 %0, %0, %0 offset1:5" : : "v"(0)); \
    return x + added;                                                         \
  }
CALLEE(first, 1)
CALLEE(second, 2)
CALLEE(third, 3)
CALLEE(fourth, 4)

DEVICE char *tagged[] = {(char *)third + 1, (char *)fourth + 3};

KERNEL void k(u32 *p, u32 n) {
  DISTANCES(table, first, second);
#pragma unroll
  for (u32 i = 0; i < 2; i++) {
    Function volatile *slot = (Function *)(p + 0x80000);
    *slot = AT_DISTANCE(table, i * n + LANE / 32);
    p[i] = (*slot)(p, 0, 10, n + 1);
  }
#pragma unroll
  for (u32 i = 0; i < 2; i++) p[2 + i] = ((Function)((u64)tagged[i * n] & ~3ul))(p, 0, 10, n + 1);
}
