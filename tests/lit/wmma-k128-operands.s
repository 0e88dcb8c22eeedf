// RUN: %build
// RUN: %rewrite(--placement inline --rule wmma-completion-wait=off --rule wmma-spacing=off)
// RUN: %listing | FileCheck %s

.include "kernel.inc"

// Only the first half adds C, or negates it.
// CHECK-LABEL: <accumulator>:
KERNEL accumulator
  v_wmma_f32_16x16x128_bf8_fp8 v[0:7], v[16:31], v[32:47], 1.0
  v_wmma_f32_16x16x128_bf8_fp8 v[0:7], v[16:31], v[32:47], v[8:15] neg_lo:[0,0,1] neg_hi:[0,0,1]
// CHECK-NEXT: v_wmma_f32_16x16x64_bf8_fp8 v[0:7], v[16:23], v[32:39], 1.0
// CHECK-NEXT: v_wmma_f32_16x16x64_bf8_fp8 v[0:7], v[24:31], v[40:47], v[0:7] {{$}}
// CHECK-NEXT: v_wmma_f32_16x16x64_bf8_fp8 v[0:7], v[16:23], v[32:39], v[8:15] neg_lo:[0,0,1] neg_hi:[0,0,1]
// CHECK-NEXT: v_wmma_f32_16x16x64_bf8_fp8 v[0:7], v[24:31], v[40:47], v[0:7] {{$}}
  s_endpgm
END_KERNEL accumulator

// Hints go from the halves and from their neighbours, also round the loop, but from no others.
// CHECK-LABEL: <reuse>:
KERNEL reuse
1:
  v_wmma_f32_16x16x32_f16 v[0:7], v[16:23], v[32:39], 0 matrix_a_reuse
  v_wmma_f32_16x16x32_f16 v[0:7], v[16:23], v[32:39], 0 matrix_a_reuse
  v_wmma_f32_16x16x32_f16 v[0:7], v[16:23], v[32:39], 0 matrix_b_reuse
  v_wmma_f32_16x16x128_fp8_fp8 v[0:7], v[16:31], v[32:47], 0 matrix_a_reuse matrix_b_reuse
  s_cbranch_scc1 1b
// CHECK-NEXT: v_wmma_f32_16x16x32_f16 v[0:7], v[16:23], v[32:39], 0 {{$}}
// CHECK-NEXT: v_wmma_f32_16x16x32_f16 v[0:7], v[16:23], v[32:39], 0 matrix_a_reuse
// CHECK-NEXT: v_wmma_f32_16x16x32_f16 v[0:7], v[16:23], v[32:39], 0 {{$}}
// CHECK-NEXT: v_wmma_f32_16x16x64_fp8_fp8 v[0:7], v[16:23], v[32:39], 0 {{$}}
// CHECK-NEXT: v_wmma_f32_16x16x64_fp8_fp8 v[0:7], v[24:31], v[40:47], v[0:7] {{$}}
// CHECK-NEXT: s_cbranch_scc1 {{.*}} <reuse>
  s_endpgm
END_KERNEL reuse

// CHECK-LABEL: <past_v255>:
KERNEL past_v255
  v_wmma_f32_16x16x128_bf8_fp8 v[0:7], v[16:31], v[248:263], v[0:7]
// CHECK-NEXT: v_wmma_f32_16x16x64_bf8_fp8 v[0:7], v[16:23], v[248:255], v[0:7]
// CHECK-NEXT: s_wait_xcnt 0x0
// CHECK-NEXT: s_set_vgpr_msb 4
// CHECK-NEXT: v_wmma_f32_16x16x64_bf8_fp8 v[0:7], v[24:31], v[0:7] /*v[256:263]*/, v[0:7] {{$}}
// CHECK-NEXT: s_set_vgpr_msb 0x400
// CHECK-NEXT: s_endpgm
  s_endpgm
END_KERNEL past_v255, 512

// The second half reads D as its C, so it needs D's bank in that slot. D is not A here.
// CHECK-LABEL: <unequal_banks>:
KERNEL unequal_banks
  s_set_vgpr_msb 0x60
  v_wmma_f32_16x16x128_fp8_fp8 v[8:15], v[0:15], v[16:31], v[8:15]
// CHECK-NEXT: s_set_vgpr_msb 0x60
// CHECK-NEXT: v_wmma_f32_16x16x64_fp8_fp8 v[8:15] /*v[264:271]*/, v[0:7], v[16:23], v[8:15] /*v[520:527]*/
// CHECK-NEXT: s_wait_xcnt 0x0
// CHECK-NEXT: s_set_vgpr_msb 0x6050
// CHECK-NEXT: v_wmma_f32_16x16x64_fp8_fp8 v[8:15] /*v[264:271]*/, v[8:15], v[24:31], v[8:15] /*v[264:271]*/
// CHECK-NEXT: s_set_vgpr_msb 0x5060
  s_endpgm
END_KERNEL unequal_banks, 1024

// A write to MODE sets the banks too: the destination's are its bits 13:12.
// CHECK-LABEL: <banks_from_mode>:
KERNEL banks_from_mode
  s_setreg_imm32_b32 hwreg(HW_REG_WAVE_MODE, 0, 4), 0x1000
  v_wmma_f32_16x16x128_fp8_fp8 v[40:47], v[0:15], v[16:31], 0
// CHECK: s_set_vgpr_msb 0x4050
// CHECK-NEXT: v_wmma_f32_16x16x64_fp8_fp8
// CHECK-NEXT: s_set_vgpr_msb 0x5040
  s_endpgm
END_KERNEL banks_from_mode, 512

// This cannot be split, and takes the scaled form.
// CHECK-LABEL: <result_over_upper_a>:
KERNEL result_over_upper_a
  v_wmma_f32_16x16x128_fp8_bf8 v[8:15], v[0:15], v[16:31], v[48:55] neg_lo:[0,0,1]
// CHECK-NEXT: v_wmma_scale_f32_16x16x128_f8f6f4 v[8:15], v[0:15], v[16:31], v[48:55], 0, 0 matrix_b_fmt:MATRIX_FMT_BF8 neg_lo:[0,0,1]
  s_endpgm
END_KERNEL result_over_upper_a

// With unknown banks, D's bank is copied at run time from bits 13:12 of MODE to C's, 19:18.
// CHECK-LABEL: <unknown_banks>:
KERNEL unknown_banks
  s_cbranch_scc0 1f
  s_set_vgpr_msb 0x40
1:
  v_wmma_f32_16x16x128_bf8_fp8 v[40:47], v[0:15], v[16:31], 0
// CHECK: s_getreg_b32 [[OLD:s[0-9]+]], hwreg(HW_REG_WAVE_MODE, 0, 20)
// CHECK-NEXT: v_wmma_f32_16x16x64_bf8_fp8 v[40:47]{{.*}}, v[0:7], v[16:23], 0
// CHECK: s_bfe_u32 [[BANK:s[0-9]+]], [[OLD]], 0x2000c
// CHECK-NEXT: s_lshl_b32 [[BANK]], [[BANK]], 18
// CHECK: s_setreg_b32
// CHECK: v_wmma_f32_16x16x64_bf8_fp8 v[40:47]{{.*}}, v[8:15], v[24:31], v[40:47]
// CHECK: s_setreg_b32 hwreg(HW_REG_WAVE_MODE, 0, 20), [[OLD]]
  s_endpgm
END_KERNEL unknown_banks, 512

// Here D is the upper half of A on one path, so the split would be wrong there.
// CHECK-LABEL: <may_overlap>:
KERNEL may_overlap
  s_cbranch_scc0 1f
  s_set_vgpr_msb 0x40
1:
  v_wmma_f32_16x16x128_bf8_fp8 v[8:15], v[0:15], v[16:31], 0
// CHECK: s_set_vgpr_msb 64
// CHECK-NEXT: v_wmma_scale_f32_16x16x128_f8f6f4 v[8:15]{{.*}}, v[0:15], v[16:31], 0, 0, 0 matrix_a_fmt:MATRIX_FMT_BF8 {{$}}
// CHECK-NEXT: s_endpgm
  s_endpgm
END_KERNEL may_overlap, 512
