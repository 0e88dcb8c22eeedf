// RUN: %build
// RUN: %rewrite(--placement inline)
// RUN: %listing | grep -v -e s_wait -e v_nop | FileCheck %s
// RUN: hotswap-rewrite %t.co --verify %t.a0

.include "kernel.inc"

// All lanes convert with the upper half's byte, and then the lower half converts with its own.
// CHECK-LABEL: <eight_bits>:
KERNEL eight_bits
  v_cvt_scale_pk8_f32_bf8 v[8:15], v[2:3], v1 scale_sel:8
// CHECK-NEXT: v_cvt_scale_pk8_f32_bf8 v[8:15], v[2:3], v1 scale_sel:4
// CHECK-NEXT: s_mov_b32 [[EXEC:s[0-9]+]], exec_lo
// CHECK-NEXT: s_pack_ll_b32_b16 exec_lo, exec_lo, 0
// CHECK-NEXT: v_cvt_scale_pk8_f32_bf8 v[8:15], v[2:3], v1 {{$}}
// CHECK-NEXT: s_mov_b32 exec_lo, [[EXEC]]
  s_endpgm
END_KERNEL eight_bits

// The halves take bytes 0 and 2 in place of 0 and 1. Scales are read from inactive lanes too.
// CHECK-LABEL: <fewer_bits>:
KERNEL fewer_bits
  v_cvt_scale_pk8_f16_fp4 v[4:7], v2, v1 scale_sel:4
// CHECK-NEXT: s_mov_b32 [[EXEC:s[0-9]+]], exec_lo
// CHECK-NEXT: s_mov_b32 exec_lo, -1
// CHECK-NEXT: v_perm_b32 [[SCALES:v[0-9]+]], v1, v1, 0x3010200
// CHECK-NEXT: s_mov_b32 exec_lo, [[EXEC]]
// CHECK-NEXT: v_cvt_scale_pk8_f16_fp4 v[4:7], v2, [[SCALES]] {{$}}
  v_cvt_scale_pk16_bf16_fp6 v[8:15], v[2:4], v1 scale_sel:5
// CHECK: v_perm_b32 [[SCALES:v[0-9]+]], v1, v1, 0x3010200
// CHECK: v_cvt_scale_pk16_bf16_fp6 v[8:15], v[2:4], [[SCALES]] scale_sel:1
  s_endpgm
END_KERNEL fewer_bits
