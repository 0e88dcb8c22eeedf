// RUN: %build
// RUN: %rewrite(--placement inline --preset cautious --rule wmma-k128=scaled)
// RUN: %listing | FileCheck %s

.include "kernel.inc"

// The scaled form runs longer, so the four slots that the compiler left become eight.
// CHECK-LABEL: <f32>:
KERNEL f32
  v_wmma_f32_16x16x128_bf8_bf8 v[40:47], v[0:15], v[16:31], 2.0
  .rept 4
  v_nop
  .endr
  v_mov_b32 v48, v40
// CHECK-NEXT: v_wmma_scale_f32_16x16x128_f8f6f4 v[40:47], v[0:15], v[16:31], 2.0, 0, 0 matrix_a_fmt:MATRIX_FMT_BF8 matrix_b_fmt:MATRIX_FMT_BF8
// CHECK-COUNT-4: v_nop
// CHECK-NEXT: s_wait_alu depctr_va_vdst(0)
// CHECK-COUNT-4: v_nop
// CHECK-NEXT: v_mov_b32_e32 v48, v40
  s_endpgm
END_KERNEL f32

// C is widened, the product is clamped as MODE says, and the result is rounded once.
// CHECK-LABEL: <f16>:
KERNEL f16
  v_wmma_f16_16x16x128_fp8_fp8 v[40:43], v[8:23], v[24:39], v[44:47]
// CHECK-NEXT: v_nop
// CHECK-NEXT: s_getreg_b32 [[MODE:s[0-9]+]], hwreg(HW_REG_WAVE_MODE, 0, 20)
// CHECK-NEXT: s_getreg_b32 {{s[0-9]+}}, hwreg(HW_REG_WAVE_MODE, 23, 1)
// CHECK-NEXT: s_denorm_mode 15
// CHECK-NEXT: v_cvt_f32_f16_e64 v0, v44.l
// CHECK-NEXT: v_cvt_f32_f16_e64 v1, v44.h
// CHECK: v_cvt_f32_f16_e64 v7, v47.h
// CHECK: v_wmma_scale_f32_16x16x128_f8f6f4 v[0:7], v[8:23], v[24:39], v[0:7], 0, 0
// CHECK-COUNT-8: v_maximum_f32
// CHECK-NEXT: v_cvt_pk_f16_f32 v40, v0, v1
// CHECK: v_cvt_pk_f16_f32 v43, v6, v7
// CHECK-COUNT-2: v_nop
// CHECK-NEXT: s_setreg_b32 hwreg(HW_REG_WAVE_MODE, 0, 20), [[MODE]]
// CHECK-NEXT: s_nop 0
// CHECK-NEXT: s_set_vgpr_msb 0
  s_endpgm
END_KERNEL f16
