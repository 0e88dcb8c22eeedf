// The four widths that load into LDS, in both address forms.
// RUN: %build
// RUN: %rewrite()
// RUN: %listing | FileCheck %s

.include "kernel.inc"

// CHECK-LABEL: <to_lds>:
KERNEL to_lds
.irp width, b8, b32, b64, b128
  cluster_load_async_to_lds_\width v1, v[2:3], off offset:64
  cluster_load_async_to_lds_\width v1, v2, s[4:5]
.endr
// CHECK-NEXT: global_load_async_to_lds_b8 v1, v[2:3], off offset:64
// CHECK-NEXT: global_load_async_to_lds_b8 v1, v2, s[4:5]
// CHECK-NEXT: global_load_async_to_lds_b32 v1, v[2:3], off offset:64
// CHECK-NEXT: global_load_async_to_lds_b32 v1, v2, s[4:5]
// CHECK-NEXT: global_load_async_to_lds_b64 v1, v[2:3], off offset:64
// CHECK-NEXT: global_load_async_to_lds_b64 v1, v2, s[4:5]
// CHECK-NEXT: global_load_async_to_lds_b128 v1, v[2:3], off offset:64
// CHECK-NEXT: global_load_async_to_lds_b128 v1, v2, s[4:5]
  s_endpgm
END_KERNEL to_lds
