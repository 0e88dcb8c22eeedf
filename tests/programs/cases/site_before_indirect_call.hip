// The kernel uses few VGPRs, but it calls through a pointer, and one candidate uses them all.
#include "compiled/device.h"

DEVICE NOINLINE u32 crowded(u32 x) {
  static SHARED u32 lds[200];
  volatile LOCAL u32 *cells = (LOCAL u32 *)lds;
  u32 kept[200];
#pragma unroll
  for (int i = 0; i < 200; i++) kept[i] = cells[i];
#pragma unroll
  for (int i = 0; i < 200; i++) cells[i] = kept[199 - i];
  return x + 1;
}

DEVICE u32 (*callback)(u32) = crowded;

KERNEL void k(u32 *p, u32 n) { p[1] = callback(BITS(__builtin_amdgcn_cvt_f32_fp8_e5m3(p[0], 0))); }
