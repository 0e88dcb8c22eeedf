// Saving VGPRs a few lanes at a time changes EXEC, so a site that reads it saves in scratch memory.
// RUN: %build
// RUN: %rewrite(--placement inline)
// RUN: %listing | FileCheck %s --implicit-check-not="s_and_b32 exec_lo"
// CHECK: scratch_store_b32
// CHECK: scratch_load_b32

.include "kernel.inc"

KERNEL full
  v_nop
  v_cvt_pk_fp8_f32 v1, exec_lo, v2 clamp
  READ_VGPRS 0, 127
  READ_SGPRS 0, 60
  s_endpgm
END_KERNEL full, 128
