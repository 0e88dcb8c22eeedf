// Both address forms, with offsets and cache bits kept.
// RUN: %build
// RUN: %rewrite()
// RUN: %listing | FileCheck %s

.include "kernel.inc"

// CHECK-LABEL: <to_vgprs>:
KERNEL to_vgprs
  cluster_load_b32 v1, v2, s[4:5] offset:-8 scope:SCOPE_SE
  cluster_load_b64 v[10:11], v[2:3], off offset:16
  cluster_load_b64 v[10:11], v12, s[20:21] offset:16 scale_offset
  cluster_load_b128 v[4:7], v[2:3], off th:TH_LOAD_NT
  cluster_load_b128 v[4:7], v2, s[4:5]
// CHECK-NEXT: global_load_b32 v1, v2, s[4:5] offset:-8 scope:SCOPE_SE
// CHECK-NEXT: global_load_b64 v[10:11], v[2:3], off offset:16
// CHECK-NEXT: global_load_b64 v[10:11], v12, s[20:21] offset:16 scale_offset
// CHECK-NEXT: global_load_b128 v[4:7], v[2:3], off th:TH_LOAD_NT
// CHECK-NEXT: global_load_b128 v[4:7], v2, s[4:5]
  s_endpgm
END_KERNEL to_vgprs
