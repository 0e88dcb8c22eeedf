// RUN: %build
// RUN: %rewrite(--placement inline)
// RUN: %listing | FileCheck %s
// RUN: hotswap-rewrite %t.co --verify %t.a0

.include "kernel.inc"

// CHECK-LABEL: <adjacent>:
KERNEL adjacent
  v_nop
  v_nop
  s_setreg_imm32_b32 hwreg(HW_REG_WAVE_MODE, 0, 4), 0
  s_set_vgpr_msb 1
// CHECK: s_setreg_imm32_b32
// CHECK-NEXT: s_nop 0
// CHECK-NEXT: s_set_vgpr_msb 1
  s_endpgm
END_KERNEL adjacent, 512

// CHECK-LABEL: <apart>:
KERNEL apart
  v_nop
  v_nop
  s_setreg_imm32_b32 hwreg(HW_REG_WAVE_MODE, 0, 4), 0
  s_mov_b32 s0, 0
  s_set_vgpr_msb 1
// CHECK: s_setreg_imm32_b32
// CHECK-NEXT: s_mov_b32 s0, 0
// CHECK-NEXT: s_set_vgpr_msb 1
  s_endpgm
END_KERNEL apart, 512
