// RUN: %build
// RUN: %rewrite(--placement inline --rule wmma-completion-wait=off --rule wmma-spacing=off)
// RUN: %listing | sed -e 's/ matrix_a_fmt:MATRIX_FMT_FP4 matrix_b_fmt:MATRIX_FMT_FP4/ FP4/' | FileCheck %s

.include "kernel.inc"

// A constant C and its negation go on both halves.
// CHECK-LABEL: <unscaled>:
KERNEL unscaled
  v_wmma_f32_32x16x128_f4 v[32:47], v[0:15], v[16:23], 1.0 neg_lo:[0,0,1]
// CHECK-NEXT: v_wmma_scale_f32_16x16x128_f8f6f4 v[32:39], v[0:7], v[16:23], 1.0, 0, 0 FP4 neg_lo:[0,0,1]
// CHECK-NEXT: v_wmma_scale_f32_16x16x128_f8f6f4 v[40:47], v[8:15], v[16:23], 1.0, 0, 0 FP4 neg_lo:[0,0,1]
  s_endpgm
END_KERNEL unscaled

// The upper rows take their scales from the upper lanes; B keeps its choice.
// CHECK-LABEL: <scaled>:
KERNEL scaled
  v_wmma_scale_f32_32x16x128_f4 v[32:47], v[0:15], v[16:23], v[48:63], v70, v71 matrix_b_scale:MATRIX_SCALE_ROW1
// CHECK-NEXT: v_wmma_scale_f32_16x16x128_f8f6f4 v[32:39], v[0:7], v[16:23], v[48:55], v70, v71 FP4 matrix_b_scale:MATRIX_SCALE_ROW1
// CHECK-NEXT: v_wmma_scale_f32_16x16x128_f8f6f4 v[40:47], v[8:15], v[16:23], v[56:63], v70, v71 FP4 matrix_a_scale:MATRIX_SCALE_ROW1 matrix_b_scale:MATRIX_SCALE_ROW1
  s_endpgm
END_KERNEL scaled, 80

// CHECK-LABEL: <scales_stay_in_bank_0>:
KERNEL scales_stay_in_bank_0
  s_set_vgpr_msb 5
  v_wmma_scale16_f32_32x16x128_f4 v[0:15], v[16:31], v[32:39], v[0:15], v[60:61], v[62:63]
// CHECK-NEXT: s_set_vgpr_msb 5
// CHECK-NEXT: v_wmma_scale16_f32_16x16x128_f8f6f4 v[0:7], v[16:23] /*v[272:279]*/, v[32:39] /*v[288:295]*/, v[0:7], v[60:61], v[62:63] FP4 {{$}}
// CHECK-NEXT: v_wmma_scale16_f32_16x16x128_f8f6f4 v[8:15], v[24:31] /*v[280:287]*/, v[32:39] /*v[288:295]*/, v[8:15], v[60:61], v[62:63] FP4 matrix_a_scale:MATRIX_SCALE_ROW1
// CHECK-NEXT: s_endpgm
  s_endpgm
END_KERNEL scales_stay_in_bank_0, 512

// CHECK-LABEL: <lower_half_overwrites_b>:
KERNEL lower_half_overwrites_b
  v_wmma_f32_32x16x128_f4 v[16:31], v[0:15], v[16:23], 0
// CHECK-NEXT: v_wmma_scale_f32_16x16x128_f8f6f4 v[24:31], v[8:15], v[16:23]
// CHECK-NEXT: v_wmma_scale_f32_16x16x128_f8f6f4 v[16:23], v[0:7], v[16:23]
  s_endpgm
END_KERNEL lower_half_overwrites_b

// CHECK-LABEL: <both_halves_overwrite_b>:
KERNEL both_halves_overwrite_b
  v_wmma_f32_32x16x128_f4 v[32:47], v[8:23], v[36:43], 0
// CHECK-NEXT: v_nop
// CHECK-NEXT: v_wmma_scale_f32_16x16x128_f8f6f4 v[0:7], v[8:15], v[36:43]
// CHECK-NEXT: v_wmma_scale_f32_16x16x128_f8f6f4 v[40:47], v[16:23], v[36:43]
// CHECK-NEXT: v_mov_b32_e32 v32, v0
// CHECK: v_mov_b32_e32 v39, v7
  s_endpgm
END_KERNEL both_halves_overwrite_b
