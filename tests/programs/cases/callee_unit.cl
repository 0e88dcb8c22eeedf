// With caller_unit.cl. The compiler does not see `keeper` here, so it counts too few registers for
// the kernel, and the site in `encode` seems to have spare ones that `keeper` is using.
#include "compiled/device.h"

void keeper(volatile global u32 *p);

NOINLINE u32 encode(u32 bits) {
  return __builtin_amdgcn_cvt_pk_fp8_f32_e5m3(FLOAT(bits), 2.0f, 0, false);
}

kernel void k(global u32 *p, u32 n) { keeper(p); p[20] = n; }
