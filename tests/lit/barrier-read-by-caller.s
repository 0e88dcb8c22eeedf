// RUN: %build
// RUN: %refuse()
// RUN: FileCheck %s < %t.log
// CHECK:      error: answers at
// CHECK-NEXT: barrier-isfirst: the code reads which wave

.include "kernel.inc"

KERNEL caller
  s_call_i64 s[30:31], .Lanswers
  s_cselect_b32 s0, 1, 0
  s_endpgm
END_KERNEL caller

FUNCTION answers
.Lanswers:
  s_barrier_signal_isfirst -3
  s_set_pc_i64 s[30:31]
END_FUNCTION answers
