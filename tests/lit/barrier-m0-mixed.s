// The M0 form cannot name the cluster barrier, and stays.
// RUN: %build
// RUN: %rewrite()
// RUN: %listing | FileCheck %s
// RUN: %changed_bytes 2

.include "kernel.inc"

// CHECK-LABEL: <mixed>:
KERNEL mixed
  s_barrier_signal_isfirst -3
  s_barrier_signal_isfirst m0
  s_barrier_signal_isfirst -1
// CHECK-NEXT: s_barrier_signal -3
// CHECK-NEXT: s_barrier_signal_isfirst m0
// CHECK-NEXT: s_barrier_signal -1
  s_endpgm
END_KERNEL mixed
