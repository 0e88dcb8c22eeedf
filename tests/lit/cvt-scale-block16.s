// RUN: %build
// RUN: %refuse()
// RUN: FileCheck %s < %t.log
// CHECK-COUNT-3: cvt-scale-block16: this scale_sel picks one scale for 16 values

.include "kernel.inc"

KERNEL block16
  v_cvt_scale_pk8_f32_bf8 v[8:15], v[2:3], v1 scale_sel:8
  v_cvt_scale_pk8_f16_fp4 v[4:7], v2, v1 scale_sel:4
  v_cvt_scale_pk16_bf16_fp6 v[8:15], v[2:4], v1 scale_sel:5
  s_endpgm
END_KERNEL block16
