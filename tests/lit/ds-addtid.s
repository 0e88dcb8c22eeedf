// RUN: %build
// RUN: %rewrite(--placement inline)
// RUN: %listing | FileCheck %s

.include "kernel.inc"

// CHECK-LABEL: <load>:
KERNEL load
  ds_load_addtid_b32 v7 offset:64
// CHECK-NEXT: s_wait_dscnt 0x0
// CHECK: v_mbcnt_lo_u32_b32 v7, -1, 0
// CHECK-NEXT: v_lshl_add_u32 v7, v7, 2, m0
// CHECK-NEXT: v_and_b32_e32 v7, 0xfffff, v7
// CHECK-NEXT: s_wait_alu depctr_va_vdst(0)
// CHECK-NEXT: ds_load_b32 v7, v7 offset:64
  s_endpgm
END_KERNEL load

// Store data follows the src1 bank, and the temporary stays in bank 0.
// CHECK-LABEL: <store_in_bank_1>:
KERNEL store_in_bank_1
  s_set_vgpr_msb 4
  ds_store_addtid_b32 v7 offset:16
// CHECK: v_mbcnt_lo_u32_b32 [[ADDRESS:v[0-9]+]], -1, 0
// CHECK: v_and_b32_e32 [[ADDRESS]], 0xfffff, [[ADDRESS]] {{$}}
// CHECK: ds_store_b32 [[ADDRESS]], v7 /*v263*/ offset:16
// CHECK-NEXT: s_wait_alu depctr_vm_vsrc(0)
// CHECK-NEXT: s_endpgm
  s_endpgm
END_KERNEL store_in_bank_1, 512

// The switch must not come directly after the write to MODE.
// CHECK-LABEL: <after_setreg>:
KERNEL after_setreg
  v_nop
  v_nop
  s_setreg_imm32_b32 hwreg(HW_REG_WAVE_MODE, 0, 4), 0x1000
  ds_load_addtid_b32 v7
// CHECK: s_setreg_imm32_b32
// CHECK-NEXT: s_wait_
  s_endpgm
END_KERNEL after_setreg, 512
