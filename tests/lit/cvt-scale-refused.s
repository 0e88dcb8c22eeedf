// A reserved scale_sel has no meaning to keep.
// RUN: %build
// RUN: %refuse()
// RUN: FileCheck %s < %t.log
// CHECK:      error: reserved at
// CHECK-NEXT: cvt-scale-block16:

.include "kernel.inc"

KERNEL reserved
  v_cvt_scale_pk8_f32_bf8 v[8:15], v[2:3], v1 scale_sel:15
  s_endpgm
END_KERNEL reserved
