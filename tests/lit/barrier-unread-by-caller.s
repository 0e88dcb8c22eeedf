// RUN: %build
// RUN: %rewrite()
// RUN: %listing | FileCheck %s
// RUN: not grep warning %t.log

.include "kernel.inc"

KERNEL caller
  s_call_i64 s[30:31], .Lreturns
  s_cmp_eq_u32 s0, 0
  s_cselect_b32 s0, 1, 0
  s_endpgm
END_KERNEL caller

// CHECK-LABEL: <returns>:
FUNCTION returns
.Lreturns:
  s_barrier_signal_isfirst -3
  s_set_pc_i64 s[30:31]
// CHECK-NEXT: s_barrier_signal -3
END_FUNCTION returns
