// In-place rules keep the size and change only their own words: one byte of the clause's opcode and
// one of its length, two of the load's opcode, and one of the barrier's.
// RUN: %build
// RUN: %rewrite()
// RUN: %listing | FileCheck %s
// RUN: %changed_bytes 5
// RUN: FileCheck %s --check-prefix=LOG < %t.log
// LOG:      barrier-isfirst: 1 in place
// LOG-NEXT: clause-nop: 1 in place
// LOG-NEXT: cluster-load: 1 in place

.include "kernel.inc"

// CHECK-LABEL: <mixed>:
KERNEL mixed
  s_clause 1
  cluster_load_b32 v1, v[2:3], off
  global_load_b32 v4, v[2:3], off offset:4
  s_barrier_signal_isfirst -1
// CHECK-NEXT: s_nop 0
// CHECK-NEXT: global_load_b32 v1, v[2:3], off
// CHECK-NEXT: global_load_b32 v4, v[2:3], off offset:4
// CHECK-NEXT: s_barrier_signal -1
// CHECK-NEXT: s_endpgm
  s_endpgm
END_KERNEL mixed
