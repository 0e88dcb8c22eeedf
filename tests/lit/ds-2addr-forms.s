// All twelve, with offsets in elements, or in 64 elements, turned into bytes.
// RUN: %build
// RUN: %rewrite(--placement inline --rule ds-2addr-split=no-drain)
// RUN: %listing | FileCheck %s

.include "kernel.inc"

// CHECK-LABEL: <forms>:
KERNEL forms
.irp stride, , _stride64
  ds_load_2addr\stride\()_b32 v[10:11], v1 offset0:1 offset1:3
  ds_load_2addr\stride\()_b64 v[10:13], v1 offset0:1 offset1:3
  ds_store_2addr\stride\()_b32 v1, v2, v4 offset0:1 offset1:3
  ds_store_2addr\stride\()_b64 v1, v[2:3], v[4:5] offset0:1 offset1:3
  ds_storexchg_2addr\stride\()_rtn_b32 v[10:11], v1, v2, v4 offset0:1 offset1:3
  ds_storexchg_2addr\stride\()_rtn_b64 v[10:13], v1, v[2:3], v[4:5] offset0:1 offset1:3
.endr
// CHECK-NEXT: ds_load_b32 v10, v1 offset:4
// CHECK-NEXT: ds_load_b32 v11, v1 offset:12
// CHECK-NEXT: ds_load_b64 v[10:11], v1 offset:8
// CHECK-NEXT: ds_load_b64 v[12:13], v1 offset:24
// CHECK-NEXT: ds_store_b32 v1, v2 offset:4
// CHECK-NEXT: ds_store_b32 v1, v4 offset:12
// CHECK-NEXT: ds_store_b64 v1, v[2:3] offset:8
// CHECK-NEXT: ds_store_b64 v1, v[4:5] offset:24
// CHECK-NEXT: ds_storexchg_rtn_b32 v10, v1, v2 offset:4
// CHECK-NEXT: ds_storexchg_rtn_b32 v11, v1, v4 offset:12
// CHECK-NEXT: ds_storexchg_rtn_b64 v[10:11], v1, v[2:3] offset:8
// CHECK-NEXT: ds_storexchg_rtn_b64 v[12:13], v1, v[4:5] offset:24
// CHECK-NEXT: ds_load_b32 v10, v1 offset:256
// CHECK-NEXT: ds_load_b32 v11, v1 offset:768
// CHECK-NEXT: ds_load_b64 v[10:11], v1 offset:512
// CHECK-NEXT: ds_load_b64 v[12:13], v1 offset:1536
// CHECK-NEXT: ds_store_b32 v1, v2 offset:256
// CHECK-NEXT: ds_store_b32 v1, v4 offset:768
// CHECK-NEXT: ds_store_b64 v1, v[2:3] offset:512
// CHECK-NEXT: ds_store_b64 v1, v[4:5] offset:1536
// CHECK-NEXT: ds_storexchg_rtn_b32 v10, v1, v2 offset:256
// CHECK-NEXT: ds_storexchg_rtn_b32 v11, v1, v4 offset:768
// CHECK-NEXT: ds_storexchg_rtn_b64 v[10:11], v1, v[2:3] offset:512
// CHECK-NEXT: ds_storexchg_rtn_b64 v[12:13], v1, v[4:5] offset:1536
// CHECK-NEXT: s_endpgm
  s_endpgm
END_KERNEL forms
