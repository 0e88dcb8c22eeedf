// RUN: %build
// RUN: %rewrite(--placement inline)
// RUN: %listing | FileCheck %s
// In a trampoline too, both come directly before the write.
// RUN: %rewrite(--placement trampoline)
// RUN: %listing | grep -B2 s_setreg | grep v_nop | count 10

.include "kernel.inc"

// CHECK-LABEL: <none_there>:
KERNEL none_there
  s_nop 0
  s_setreg_imm32_b32 hwreg(HW_REG_WAVE_MODE, 25, 1), 1
// CHECK-NEXT: s_nop 0
// CHECK-NEXT: v_nop
// CHECK-NEXT: v_nop
// CHECK-NEXT: s_setreg_imm32_b32 hwreg(HW_REG_WAVE_MODE, 25, 1), 1
  s_endpgm
END_KERNEL none_there

// CHECK-LABEL: <one_there>:
KERNEL one_there
  v_nop
  s_setreg_b32 hwreg(HW_REG_WAVE_MODE, 0, 4), s2
// CHECK-NEXT: v_nop
// CHECK-NEXT: v_nop
// CHECK-NEXT: s_setreg_b32
  s_endpgm
END_KERNEL one_there

// CHECK-LABEL: <literal_looks_like_one>:
KERNEL literal_looks_like_one
  v_nop
  s_mov_b32 s1, 0x7e000000
  s_setreg_b32 hwreg(HW_REG_WAVE_MODE), s2
// CHECK: s_mov_b32 s1, 0x7e000000
// CHECK-NEXT: v_nop
// CHECK-NEXT: v_nop
// CHECK-NEXT: s_setreg_b32
  s_endpgm
END_KERNEL literal_looks_like_one

// CHECK-LABEL: <branch_skips_them>:
KERNEL branch_skips_them
  v_nop
  v_nop
  s_setreg_b32 hwreg(HW_REG_WAVE_MODE), s2
  s_cbranch_scc0 1f
  v_nop
  v_nop
1:
  s_setreg_b32 hwreg(HW_REG_WAVE_MODE), s2
// CHECK-NEXT: v_nop
// CHECK-NEXT: v_nop
// CHECK-NEXT: s_setreg_b32
// CHECK-NEXT: s_cbranch_scc0 2
// CHECK-COUNT-4: v_nop
// CHECK-NEXT: s_setreg_b32
  s_endpgm
END_KERNEL branch_skips_them
