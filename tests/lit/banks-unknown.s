// Where a fix needs the bank mode and that is not certain, it is read and restored at run time.
// MODE has the banks of the destination and the three sources in bits 13:12, 15:14, 17:16 and 19:18.
// RUN: %build
// RUN: %rewrite(--placement inline)
// RUN: %listing | sed -e 's, /\*[^*]*\*/,,g' | FileCheck %s
// RUN: hotswap-rewrite %t.co --verify %t.a0

.include "kernel.inc"

// The address is read from bank 0, and then the first source gets its bank back.
// CHECK-LABEL: <paths_differ>:
KERNEL paths_differ
  s_cbranch_scc0 1f
  s_set_vgpr_msb 1
1:
  ds_store_addtid_b32 v7
// CHECK: s_getreg_b32 [[OLD:s[0-9]+]], hwreg(HW_REG_WAVE_MODE, 0, 20)
// CHECK: s_getreg_b32 [[NEW:s[0-9]+]], hwreg(HW_REG_WAVE_MODE, 0, 12)
// CHECK-NEXT: s_wait_xcnt 0x0
// CHECK-COUNT-2: v_nop
// CHECK-NEXT: s_setreg_b32 hwreg(HW_REG_WAVE_MODE, 0, 20), [[NEW]]
// CHECK: ds_store_b32 {{v[0-9]+}}, v7
// CHECK: s_setreg_b32 hwreg(HW_REG_WAVE_MODE, 0, 20), [[OLD]]
  s_endpgm
END_KERNEL paths_differ, 512

// The second datum moves to the second source, and takes the third one's bank along.
// CHECK-LABEL: <mode_from_a_register>:
KERNEL mode_from_a_register
  s_setreg_b32 hwreg(HW_REG_WAVE_MODE), s0
  ds_store_2addr_b32 v1, v2, v3 offset1:1
// CHECK: s_getreg_b32 [[OLD:s[0-9]+]], hwreg(HW_REG_WAVE_MODE, 0, 20)
// CHECK-NEXT: ds_store_b32 v1, v2
// CHECK: s_bfe_u32 [[BANK:s[0-9]+]], [[OLD]], 0x20012
// CHECK-NEXT: s_lshl_b32 [[BANK]], [[BANK]], 16
// CHECK: s_setreg_b32
// CHECK: ds_store_b32 v1, v3 offset:4
// CHECK: s_setreg_b32 hwreg(HW_REG_WAVE_MODE, 0, 20), [[OLD]]
  s_endpgm
END_KERNEL mode_from_a_register, 512

// With the hardware's bug this write clears the banks; by the manual it leaves them.
// CHECK-LABEL: <models_disagree>:
KERNEL models_disagree
  s_set_vgpr_msb 0x55
  s_setreg_imm32_b32 hwreg(HW_REG_WAVE_MODE, 25, 1), 1
  v_cvt_f32_fp8_e64 v2, v3 clamp
// CHECK: s_getreg_b32 [[OLD:s[0-9]+]], hwreg(HW_REG_WAVE_MODE, 0, 20)
// CHECK: v_mov_b32_e32 v2,
// CHECK: s_setreg_b32 hwreg(HW_REG_WAVE_MODE, 0, 20), [[OLD]]
  s_endpgm
END_KERNEL models_disagree, 512

// This call breaks the convention that functions start in mode 0.
// CHECK-LABEL: <calls_in_other_mode>:
KERNEL calls_in_other_mode
  s_set_vgpr_msb 0x20
  s_call_i64 s[30:31], 1f
  s_endpgm
1:
  ds_store_2addr_b32 v1, v2, v3 offset1:1
// CHECK: ds_store_b32 v1, v2
// CHECK: s_setreg_b32
// CHECK: ds_store_b32 v1, v3 offset:4
// CHECK: s_setreg_b32
// CHECK: s_set_pc_i64
  s_set_pc_i64 s[30:31]
END_KERNEL calls_in_other_mode, 1024

// D may be the upper half of A, so the product goes through spare VGPRs, and back to D's bank.
// CHECK-LABEL: <f16_may_overlap>:
KERNEL f16_may_overlap
  s_cbranch_scc0 1f
  s_set_vgpr_msb 0x40
1:
  v_wmma_f16_16x16x128_fp8_fp8 v[16:19], v[8:23], v[24:39], 0
// CHECK: s_setreg_b32
// CHECK: v_wmma_scale_f32_16x16x128_f8f6f4 v[0:7], v[8:23], v[24:39], 0, 0, 0
// CHECK: s_and_b32 {{s[0-9]+}}, {{s[0-9]+}}, 0x3000
// CHECK: v_cvt_pk_f16_f32 v16, v0, v1
  s_endpgm
END_KERNEL f16_may_overlap, 512
