// RUN: %build
// RUN: %rewrite(--placement inline)
// RUN: %listing | FileCheck %s

.include "kernel.inc"

// CHECK-LABEL: <scalar>:
KERNEL scalar
  s_mov_b64 s[0:1], src_flat_scratch_base_hi
// CHECK-NEXT: s_mov_b64 s[0:1], src_flat_scratch_base_lo
  s_endpgm
END_KERNEL scalar

// One copy serves both operands.
// CHECK-LABEL: <vector>:
KERNEL vector
  v_add_nc_u64_e64 v[2:3], src_flat_scratch_base_lo, src_flat_scratch_base_lo
// CHECK-NEXT: s_mov_b64 [[BASE:s\[[0-9:]+\]]], src_flat_scratch_base_lo
// CHECK-NEXT: v_nop
// CHECK-NEXT: v_add_nc_u64_e64 v[2:3], [[BASE]], [[BASE]]
  s_endpgm
END_KERNEL vector

// CHECK-LABEL: <after_a_write_to_s102>:
KERNEL after_a_write_to_s102
  s_mov_b32 s102, 0
  v_add_nc_u64 v[0:1], src_flat_scratch_base_lo, v[2:3]
// CHECK-NEXT: s_mov_b32 s102, 0
// CHECK-NEXT: s_wait_alu depctr_sa_sdst(0) depctr_va_sdst(0)
// CHECK-NEXT: s_mov_b64
  s_endpgm
END_KERNEL after_a_write_to_s102
