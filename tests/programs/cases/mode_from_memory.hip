// MODE, which holds the bank mode, is loaded from memory before two sites.
#include "compiled/device.h"

KERNEL void k(u32 *p, u32 n) {
  static SHARED u32 cells[64];
  unsigned long saved = __builtin_amdgcn_get_fpenv();
  cells[n] = p[2], cells[n + 9] = p[3];
  __builtin_amdgcn_set_fpenv(*(unsigned long *)p);
  __asm volatile("" ::: "memory");
  p[4] = BITS(__builtin_amdgcn_cvt_f32_fp8_e5m3(cells[n] + cells[n + 9], 0));
  __builtin_amdgcn_set_fpenv(saved);
}
