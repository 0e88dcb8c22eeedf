// 3 GiB of zeros lie above the code, which has to grow inside a loop.
#include "compiled/device.h"

DEVICE u32 pool[3u << 28];

KERNEL void k(u32 *p, u32 n) {
  static SHARED u32 cells[64];
#pragma nounroll
  for (u32 i = 0; i <= n; i++) {
    pool[(2u << 28) + i] = p[0];
    u32x2 both;
    __asm volatile("ds_store_2addr_b32 %1, %2, %3 offset1:9\n ds_load_2addr_b32 %0, %1 offset1:9\n"
                   "s_wait_dscnt 0"
                   : "=v"(both)
                   : "v"((LOCAL u32 *)cells), "v"(pool[2u << 28]), "v"(pool[5] + i)
                   : "memory");
    p[0] = both.x + both.y + 10;
  }
}
