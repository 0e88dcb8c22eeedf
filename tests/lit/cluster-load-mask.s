// RUN: %build
// RUN: %rewrite(--placement inline --rule cluster-load=mask)
// RUN: %listing | FileCheck %s

.include "kernel.inc"

// M0 is read later, so it is restored, once the load cannot be replayed.
// CHECK-LABEL: <m0_live>:
KERNEL m0_live
  s_mov_b32 m0, 3
  cluster_load_b32 v1, v2, s[0:1]
  s_mov_b32 s6, m0
// CHECK-NEXT: s_mov_b32 m0, 3
// CHECK: s_mov_b32 [[SAVED:s[2-5]]], m0
// CHECK-NEXT: s_mov_b32 m0, 0
// CHECK-NEXT: cluster_load_b32 v1, v2, s[0:1]
// CHECK-NEXT: s_wait_xcnt 0x0
// CHECK-NEXT: s_mov_b32 m0, [[SAVED]]
// CHECK-NEXT: s_mov_b32 s6, m0
  s_endpgm
END_KERNEL m0_live

// CHECK-LABEL: <m0_dead>:
KERNEL m0_dead
  cluster_load_b32 v1, v[2:3], off
// CHECK-NOT: s_mov_b32 s
// CHECK: s_mov_b32 m0, 0
// CHECK-NEXT: cluster_load_b32 v1, v[2:3], off
// CHECK-NEXT: s_endpgm
  s_endpgm
END_KERNEL m0_dead
