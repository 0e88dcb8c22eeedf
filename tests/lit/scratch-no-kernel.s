// With no kernel the callers keep to the calling convention: v0 to v31 may hold results, and
// v32 to v39 are the first that a function may overwrite.
// RUN: %build
// RUN: %rewrite(--placement inline)
// RUN: %listing | FileCheck %s
// RUN: %listing | FileCheck %s --check-prefix=WHOLE
// CHECK-LABEL: <no_known_caller>:
// CHECK-NOT: v_readlane_b32
// CHECK: v_mbcnt_lo_u32_b32 v3{{[2-9]}},

// A caller that has diverged still needs their disabled lanes, so in whole-wave mode they are saved.
// WHOLE-LABEL: <whole_wave>:
// WHOLE: v_readlane_b32 {{s[0-9]+}}, [[SAVED:v[0-9]+]], 0
// WHOLE: v_mbcnt_lo_u32_b32 [[SAVED]],
// WHOLE: v_writelane_b32 [[SAVED]],

// LLVM's code for a divergent branch only disables lanes, so nothing needs saving.
// RUN: %listing | FileCheck %s --check-prefix=NARROW
// NARROW-LABEL: <diverging>:
// NARROW-NOT: v_readlane_b32
// NARROW: v_mbcnt_lo_u32_b32 v3{{[2-9]}},

.include "kernel.inc"

FUNCTION no_known_caller
  ds_store_addtid_b32 v7
  s_set_pc_i64 s[30:31]
END_FUNCTION no_known_caller

FUNCTION whole_wave
  s_or_saveexec_b32 s0, -1
  ds_store_addtid_b32 v7
  s_mov_b32 exec_lo, s0
  s_set_pc_i64 s[30:31]
END_FUNCTION whole_wave

FUNCTION diverging
  s_wait_loadcnt_dscnt 0
  s_wait_kmcnt 0
  s_and_saveexec_b32 s0, vcc_lo
  ds_store_addtid_b32 v7
  s_or_b32 exec_lo, exec_lo, s0
  s_set_pc_i64 s[30:31]
END_FUNCTION diverging
