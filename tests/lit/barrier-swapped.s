// Where nothing reads SCC the signal loses "isfirst", whatever the barrier.
// RUN: %build
// RUN: %rewrite()
// RUN: %listing | FileCheck %s

.include "kernel.inc"

// CHECK-LABEL: <two_in_a_row>:
KERNEL two_in_a_row
  s_barrier_signal_isfirst -1
  s_barrier_signal_isfirst -3
// CHECK-NEXT: s_barrier_signal -1
// CHECK-NEXT: s_barrier_signal -3
  s_endpgm
END_KERNEL two_in_a_row

// CHECK-LABEL: <overwritten_on_both_paths>:
KERNEL overwritten_on_both_paths
  s_barrier_signal_isfirst -3
  s_cbranch_execz 1f
  s_cmp_eq_u32 s0, 0
  s_branch 2f
1:
  s_add_co_u32 s0, s0, 1
2:
  s_cselect_b32 s1, 1, 0
// CHECK-NEXT: s_barrier_signal -3
  s_endpgm
END_KERNEL overwritten_on_both_paths

// SCC is followed into the caller, which reads the answer.
KERNEL caller
  s_call_i64 s[30:31], .Lanswers
  s_cselect_b32 s0, 1, 0
  s_endpgm
END_KERNEL caller

// CHECK-LABEL: <answers>:
FUNCTION answers
.Lanswers:
  s_barrier_signal_isfirst -1
  s_set_pc_i64 s[30:31]
// CHECK-NEXT: s_barrier_signal_isfirst -1
END_FUNCTION answers
