// With no kernel the callers keep to the calling convention: v0 to v31 may hold results, and
// v32 to v39 are the first that a function may overwrite.
// RUN: %build
// RUN: %rewrite(--placement inline)
// RUN: %listing | FileCheck %s
// CHECK: v_mbcnt_lo_u32_b32 v3{{[2-9]}},

.include "kernel.inc"

FUNCTION no_known_caller
  ds_store_addtid_b32 v7
  s_set_pc_i64 s[30:31]
END_FUNCTION no_known_caller
