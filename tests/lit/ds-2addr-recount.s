// A later wait rises by the number of split operations among those that it lets pass.
// RUN: %build
// RUN: %rewrite(--placement inline)
// RUN: %listing | FileCheck %s
// RUN: hotswap-rewrite %t.co --verify %t.a0

.include "kernel.inc"

// Adjacent halves stay one operation.
// CHECK-LABEL: <adjacent>:
KERNEL adjacent
  ds_load_2addr_b32 v[2:3], v0 offset0:3 offset1:4
  ds_store_2addr_b64 v0, v[8:9], v[10:11] offset0:2 offset1:3
  s_wait_dscnt 1
// CHECK-NEXT: ds_load_b64 v[2:3], v0 offset:12
// CHECK-NEXT: ds_store_b128 v0, v[8:11] offset:16
// CHECK-NEXT: s_wait_dscnt 0x1
  s_endpgm
END_KERNEL adjacent

// CHECK-LABEL: <data_apart>:
KERNEL data_apart
  ds_store_2addr_b32 v0, v2, v5 offset1:1
// CHECK-NEXT: ds_store_b32 v0, v2
// CHECK-NEXT: ds_store_b32 v0, v5 offset:4
// CHECK-NEXT: s_endpgm
  s_endpgm
END_KERNEL data_apart

// CHECK-LABEL: <raised>:
KERNEL raised
  ds_load_b32 v6, v1
  ds_load_2addr_b32 v[2:3], v0 offset1:9
  ds_load_2addr_b32 v[4:5], v0 offset1:7
  s_wait_dscnt 2
  s_wait_dscnt 1
  s_wait_dscnt 0
// CHECK-NEXT: ds_load_b32 v6
// CHECK-NEXT: ds_load_b32 v2
// CHECK-NEXT: ds_load_b32 v3
// CHECK-NEXT: ds_load_b32 v4
// CHECK-NEXT: ds_load_b32 v5
// CHECK-NEXT: s_wait_dscnt 0x4
// CHECK-NEXT: s_wait_dscnt 0x2
// CHECK-NEXT: s_wait_dscnt 0x0
  s_endpgm
END_KERNEL raised

// CHECK-LABEL: <split_is_older>:
KERNEL split_is_older
  ds_load_2addr_b32 v[2:3], v0 offset1:9
  ds_load_b32 v6, v1
  s_wait_dscnt 1
// CHECK: ds_load_b32 v6
// CHECK-NEXT: s_wait_dscnt 0x1
  s_endpgm
END_KERNEL split_is_older

// The youngest two become four on one path, and three on the other.
// CHECK-LABEL: <least_over_paths>:
KERNEL least_over_paths
  ds_load_b32 v6, v1
  ds_load_2addr_b32 v[2:3], v0 offset1:9
  s_cbranch_scc0 1f
  ds_load_2addr_b32 v[4:5], v0 offset1:7
  s_branch 2f
1:
  ds_load_b32 v7, v1
2:
  s_wait_dscnt 2
// CHECK: ds_load_b32 v7
// CHECK-NEXT: s_wait_dscnt 0x3
  s_endpgm
END_KERNEL least_over_paths
