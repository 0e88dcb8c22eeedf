// Only a memory operation that depends on a WMMA waits, and only for that WMMA.
// RUN: %build
// RUN: %rewrite(--placement inline)
// RUN: %listing | FileCheck %s
// RUN: hotswap-rewrite %t.co --verify %t.a0

.include "kernel.inc"

// CHECK-LABEL: <overwrites_an_input>:
KERNEL overwrites_an_input
  v_wmma_f32_16x16x64_fp8_fp8 v[0:7], v[8:15], v[48:55], v[0:7]
  v_wmma_f32_16x16x64_fp8_fp8 v[0:7], v[16:23], v[48:55], v[0:7]
  ds_load_b128 v[8:11], v40
// CHECK-NEXT: v_wmma
// CHECK-NEXT: v_wmma
// CHECK-NEXT: s_wait_alu depctr_va_vdst(1)
// CHECK-NEXT: ds_load_b128
// CHECK-NEXT: s_endpgm
  s_endpgm
END_KERNEL overwrites_an_input

// The first store would need only the count 1, but its wait serves the third too.
// CHECK-LABEL: <stores_results>:
KERNEL stores_results
  v_wmma_f32_16x16x64_fp8_fp8 v[0:7], v[16:23], v[48:55], v[0:7]
  v_wmma_f32_16x16x64_fp8_fp8 v[8:15], v[24:31], v[48:55], v[8:15]
  ds_store_b128 v40, v[0:3]
  ds_store_b128 v40, v[4:7]
  ds_store_b128 v40, v[8:11]
// CHECK-NEXT: v_wmma
// CHECK-NEXT: v_wmma
// CHECK-NEXT: s_wait_alu depctr_va_vdst(0)
// CHECK-NEXT: ds_store_b128 v40, v[0:3]
// CHECK-NEXT: ds_store_b128 v40, v[4:7]
// CHECK-NEXT: ds_store_b128 v40, v[8:11]
  s_endpgm
END_KERNEL stores_results

// Both may read the same register.
// CHECK-LABEL: <independent>:
KERNEL independent
  v_wmma_f32_16x16x64_fp8_fp8 v[0:7], v[8:15], v[48:55], v[0:7]
  ds_load_b128 v[16:19], v40
  ds_store_b128 v40, v[8:11]
// CHECK-NEXT: v_wmma
// CHECK-NEXT: ds_load_b128
// CHECK-NEXT: ds_store_b128
// CHECK-NEXT: s_endpgm
  s_endpgm
END_KERNEL independent
