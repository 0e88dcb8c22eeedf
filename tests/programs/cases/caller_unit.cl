// With callee_unit.cl. Eight values stay in registers across a call into the other unit.
#include "compiled/device.h"

u32 encode(u32 bits);

void keeper(volatile global u32 *p) {
  u32 a = p[0], b = p[1], c = p[2], d = p[3], e = p[4], f = p[5], g = p[6], h = p[7];
  p[8] = encode(a);
  p[9] = a, p[10] = b, p[11] = c, p[12] = d, p[13] = e, p[14] = f, p[15] = g, p[16] = h;
}
