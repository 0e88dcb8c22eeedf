// RUN: %build
// RUN: %rewrite()
// RUN: cmp %t.co %t.a0
// RUN: FileCheck %s --implicit-check-not=warning: < %t.log
// CHECK: warning: arrives at {{.*}}async-barrier-replay

.include "kernel.inc"

KERNEL arrives
  ds_atomic_async_barrier_arrive_b64 v0
  s_endpgm
END_KERNEL arrives

KERNEL synchronous
  ds_atomic_barrier_arrive_rtn_b64 v[2:3], v0, v[4:5]
  s_endpgm
END_KERNEL synchronous
