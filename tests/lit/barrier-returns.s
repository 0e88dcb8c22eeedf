// RUN: %build
// RUN: %rewrite()
// RUN: %listing | FileCheck %s

.include "kernel.inc"

// A caller could read SCC, though no compiler has it do so. Only the faulty barrier is swapped.
// RUN: grep 'warning: returns at .* no longer tells a caller' %t.log | count 1
// CHECK-LABEL: <returns>:
FUNCTION returns
  s_barrier_signal_isfirst -1
  s_barrier_signal_isfirst -3
  s_set_pc_i64 s[30:31]
// CHECK-NEXT: s_barrier_signal_isfirst -1
// CHECK-NEXT: s_barrier_signal -3
END_FUNCTION returns
