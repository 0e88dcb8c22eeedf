// The addresses of 40 functions are stored, and together they are larger than a branch reaches.
#include "compiled/device.h"

typedef u32 (*Callback)(u32);
static SHARED u32 cells[128];

template <u32 N> DEVICE NOINLINE u32 callback(u32 x) {
  u32x2 both;
  __asm volatile("ds_store_b32 %1, %2 offset:36\n"
                 "ds_load_2addr_b32 %0, %1 offset1:9\n s_wait_dscnt 0\n .fill 1800, 4, 0xbf800000"
                 : "=&v"(both)
                 : "v"((LOCAL u32 *)cells), "v"(x)
                 : "memory");
  return both.y + N;
}

template <u32 N> DEVICE void enrol(volatile Callback *table) {
  table[N - 1] = callback<N>;
  if constexpr (N > 1) enrol<N - 1>(table);
}

KERNEL void k(u32 *p, u32 n) {
  volatile Callback *table = (Callback *)(p + (1 << 20));
  enrol<40>(table);
  p[0] = table[19 + (n & 1)](1000);
}
