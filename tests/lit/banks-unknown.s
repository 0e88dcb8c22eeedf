// Where a fix needs the bank mode and that is not certain, it is not guessed.
// RUN: %build
// RUN: %refuse()
// RUN: FileCheck %s < %t.log

.include "kernel.inc"

// CHECK:      error: paths_differ at {{.*}}: ds_store_addtid_b32 v7
// CHECK-NEXT: ds-addtid: the VGPR bank mode here depends on the path taken
KERNEL paths_differ
  s_cbranch_scc0 1f
  s_set_vgpr_msb 1
1:
  ds_store_addtid_b32 v7
  s_endpgm
END_KERNEL paths_differ, 512

// CHECK:      error: mode_from_a_register at
// CHECK-NEXT: ds-2addr-split: the VGPR bank mode
KERNEL mode_from_a_register
  s_setreg_b32 hwreg(HW_REG_WAVE_MODE), s0
  ds_store_2addr_b32 v1, v2, v3 offset1:1
  s_endpgm
END_KERNEL mode_from_a_register, 512

// With the hardware's bug this write clears the banks; by the manual it leaves them.
// CHECK:      error: models_disagree at
// CHECK-NEXT: cvt-e5m3: the VGPR bank mode
KERNEL models_disagree
  s_set_vgpr_msb 0x55
  s_setreg_imm32_b32 hwreg(HW_REG_WAVE_MODE, 25, 1), 1
  v_cvt_f32_fp8_e64 v2, v3 clamp
  s_endpgm
END_KERNEL models_disagree, 512

// This call breaks the convention that functions start in mode 0.
KERNEL calls_in_other_mode
  s_set_vgpr_msb 0x20
  s_call_i64 s[30:31], 1f
  s_endpgm
1:
// CHECK:      error: calls_in_other_mode at
// CHECK-NEXT: ds-2addr-split: the VGPR bank mode
  ds_store_2addr_b32 v1, v2, v3 offset1:1
  s_set_pc_i64 s[30:31]
END_KERNEL calls_in_other_mode, 1024
