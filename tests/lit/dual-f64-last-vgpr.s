// RUN: %build
// RUN: %rewrite()
// RUN: cmp %t.co %t.a0
// RUN: FileCheck %s --implicit-check-not=warning: < %t.log
// CHECK: warning: last at {{.*}}dual-f64-last-vgpr

.include "kernel.inc"

KERNEL last
  v_nop
  v_dual_add_f64 v[0:1], v[4:5], v[8:9] :: v_dual_mov_b32 v3, v63
  s_endpgm
END_KERNEL last

KERNEL not_last
  v_nop
  v_dual_add_f64 v[0:1], v[4:5], v[8:9] :: v_dual_mov_b32 v3, v62
  s_endpgm
END_KERNEL not_last

KERNEL not_f64
  v_nop
  v_dual_add_f32 v0, v4, v8 :: v_dual_mov_b32 v3, v63
  s_endpgm
END_KERNEL not_f64
