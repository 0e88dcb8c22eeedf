// Which register a replacement borrows.
// RUN: %build
// RUN: %rewrite(--placement inline)
// RUN: %listing | FileCheck %s

.include "kernel.inc"

// Writes to one lane, one half or one byte leave the rest live, so only v3 is free.
// CHECK-LABEL: <partial_writes>:
KERNEL partial_writes
  ds_store_addtid_b32 v7
  v_writelane_b32 v0, s1, 3
  v_cvt_sr_fp8_f32 v1, v7, v7 byte_sel:1
  global_load_d16_b16 v2, v[4:5], off
  v_mov_b32 v3, 0
  READ_VGPRS 0, 7
// CHECK: v_mbcnt_lo_u32_b32 v3,
  s_endpgm
END_KERNEL partial_writes

// After EXEC shrinks, a write no longer covers the lanes that the replacement would use.
// CHECK-LABEL: <narrower_exec>:
KERNEL narrower_exec
  ds_store_addtid_b32 v2
  v_mov_b32 v1, 0
  s_and_saveexec_b32 s0, vcc_lo
  v_mov_b32 v0, 0
  s_mov_b32 exec_lo, s0
  READ_VGPRS 0, 2
// CHECK: v_mbcnt_lo_u32_b32 v1,
  s_endpgm
END_KERNEL narrower_exec

// The dead register may still be the target of a load, or the source of a transcendental.
// CHECK-LABEL: <still_busy>:
KERNEL still_busy
  global_load_b32 v0, v1, s[0:1]
  v_exp_f32 v1, v0
  ds_store_addtid_b32 v1
// CHECK: v_exp_f32
// CHECK-NEXT: s_wait_loadcnt_dscnt 0x0
// CHECK-NEXT: s_wait_xcnt 0x0
// CHECK-NEXT: s_wait_alu depctr_vm_vsrc(0)
// CHECK-NEXT: v_nop
// CHECK: v_mbcnt_lo_u32_b32 v0,
  s_endpgm
END_KERNEL still_busy

// `null` is not s0, and a conditional move is no overwrite. Only s5 is dead.
// CHECK-LABEL: <all_sgprs_named>:
KERNEL all_sgprs_named
  s_load_b32 s5, s[0:1]
  tensor_load_to_lds s[8:11], s[12:19]
  s_add_co_u32 null, s1, s2
  s_cmov_b32 s4, 0
  s_mov_b32 s5, 0
  READ_SGPRS
// CHECK-NEXT: s_load_b32
// CHECK-NEXT: s_wait_kmcnt 0x0
// CHECK-NEXT: s_mov_b32 s5, s12
  s_endpgm
END_KERNEL all_sgprs_named

// With all SGPRs and VCC live, one waits in a lane, and is back before a memory instruction reads it.
// CHECK-LABEL: <all_sgprs_live>:
KERNEL all_sgprs_live
  tensor_load_to_lds s[8:11], s[12:19]
  READ_ALL_SCALARS
  READ_VGPRS 0, 3
// CHECK: v_writelane_b32 v4, [[PARKED:s[0-9]+]], 0
// CHECK: s_mov_b32 [[PARKED]], s12
// CHECK: tensor_load_to_lds
// CHECK-NEXT: s_mov_b32 s12, [[PARKED]]
// CHECK: v_readlane_b32 [[PARKED]], v4, 0
// CHECK-NEXT: s_wait_alu depctr_va_sdst(0)
  s_endpgm
END_KERNEL all_sgprs_live

// An indexed move may read any VGPR, so the register comes from beyond the allocation.
// CHECK-LABEL: <indexed>:
KERNEL indexed
  ds_store_addtid_b32 v1
  v_movrels_b32 v0, v0
// CHECK: v_mbcnt_lo_u32_b32 v16,
  s_endpgm
END_KERNEL indexed, 16

// So may whatever an unknown jump leads to.
// CHECK-LABEL: <unknown_jump>:
KERNEL unknown_jump
  ds_store_addtid_b32 v7
  s_set_pc_i64 s[0:1]
// CHECK: v_mbcnt_lo_u32_b32 v16,
END_KERNEL unknown_jump, 16
