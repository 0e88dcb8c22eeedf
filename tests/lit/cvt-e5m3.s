// The shape of the replacements; the verifier's tests execute them.
// RUN: %build
// RUN: %rewrite(--placement inline)
// RUN: %listing | FileCheck %s --implicit-check-not=fp8 --implicit-check-not=v_cmp --implicit-check-not=vcc

.include "kernel.inc"

// CHECK-LABEL: <pack_high_half>:
KERNEL pack_high_half
  v_cvt_pk_fp8_f32 v9, s3, 0x40490fdb op_sel:[0,0,1] clamp
// CHECK: s_getreg_b32 {{s[0-9]+}}, hwreg(HW_REG_WAVE_MODE, 23, 1)
// CHECK: v_bfe_u32 {{v[0-9]+}}, s3, 0, 31
// CHECK: v_bfe_u32 {{v[0-9]+}}, 0x40490fdb, 0, 31
// CHECK: v_bfi_b32 v9, 0xffff0000, {{v[0-9]+}}, v9
// CHECK-NEXT: s_endpgm
  s_endpgm
END_KERNEL pack_high_half

// CHECK-LABEL: <stochastic>:
KERNEL stochastic
  v_cvt_sr_fp8_f32 v12, -v13, v14 byte_sel:1 clamp
// CHECK: v_bfe_u32 {{v[0-9]}}, v13, 0, 31
// CHECK: v_lshrrev_b32_e64 {{v[0-9]}}, {{v[0-9]}}, v14
// CHECK: v_bfi_b32 v12, 0xff00, {{v[0-9]}}, v12
  s_endpgm
END_KERNEL stochastic

// No scalar register is borrowed, so s0 cannot be hit.
// CHECK-LABEL: <decode>:
KERNEL decode
  s_mov_b32 s0, 7
  v_cvt_f32_fp8_e64 v12, v13 byte_sel:2 clamp
  v_mov_b32 v14, s0
// CHECK-NEXT: s_mov_b32 s0, 7
// CHECK-NEXT: v_nop
// CHECK-NEXT: v_bfe_u32 {{v[0-9]}}, v13, 16, 8
// CHECK-NOT: s0
// CHECK: v_mov_b32_e32 v12,
// CHECK-NEXT: v_mov_b32_e32 v14, s0
  s_endpgm
END_KERNEL decode

// CHECK-LABEL: <dpp>:
KERNEL dpp
  v_cvt_f32_fp8_e64_dpp v12, v13 clamp row_shl:1 row_mask:0x3 bank_mask:0xf
// CHECK: v_or_b32_dpp [[WRITTEN:v[0-9]]], v13, {{v[0-9]}} row_shl:1 row_mask:0x3 bank_mask:0xf
// CHECK-NEXT: v_mov_b32_dpp {{v[0-9]}}, v13 row_shl:1 row_mask:0x3 bank_mask:0xf
// CHECK: v_and_b32_e32 [[MASK:v[0-9]]], -1, [[WRITTEN]]
// CHECK-NEXT: v_bfi_b32 v12, [[MASK]], {{v[0-9]}}, v12
  s_endpgm
END_KERNEL dpp
