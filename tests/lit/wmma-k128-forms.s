// All eight forms. Only the f16 results get a warning, one for the kernel.
// RUN: %build
// RUN: %rewrite(--placement inline --rule wmma-completion-wait=off)
// RUN: %listing | FileCheck %s
// RUN: grep 'rounds twice' %t.log | count 1

.include "kernel.inc"

// CHECK-LABEL: <forms>:
KERNEL forms
.irp types, fp8_fp8, fp8_bf8, bf8_fp8, bf8_bf8
  v_wmma_f32_16x16x128_\types v[40:47], v[0:15], v[16:31], v[48:55]
  v_wmma_f16_16x16x128_\types v[56:59], v[0:15], v[16:31], v[60:63]
.endr
// CHECK-NEXT: v_wmma_f32_16x16x64_fp8_fp8 v[40:47], v[0:7], v[16:23], v[48:55]
// CHECK-NEXT: v_wmma_f32_16x16x64_fp8_fp8 v[40:47], v[8:15], v[24:31], v[40:47]
// CHECK-NEXT: v_wmma_f16_16x16x64_fp8_fp8 v[56:59], v[0:7], v[16:23], v[60:63]
// CHECK-NEXT: v_wmma_f16_16x16x64_fp8_fp8 v[56:59], v[8:15], v[24:31], v[56:59]
// CHECK-NEXT: v_wmma_f32_16x16x64_fp8_bf8 v[40:47], v[0:7], v[16:23], v[48:55]
// CHECK-NEXT: v_wmma_f32_16x16x64_fp8_bf8 v[40:47], v[8:15], v[24:31], v[40:47]
// CHECK-NEXT: v_wmma_f16_16x16x64_fp8_bf8 v[56:59], v[0:7], v[16:23], v[60:63]
// CHECK-NEXT: v_wmma_f16_16x16x64_fp8_bf8 v[56:59], v[8:15], v[24:31], v[56:59]
// CHECK-NEXT: v_wmma_f32_16x16x64_bf8_fp8 v[40:47], v[0:7], v[16:23], v[48:55]
// CHECK-NEXT: v_wmma_f32_16x16x64_bf8_fp8 v[40:47], v[8:15], v[24:31], v[40:47]
// CHECK-NEXT: v_wmma_f16_16x16x64_bf8_fp8 v[56:59], v[0:7], v[16:23], v[60:63]
// CHECK-NEXT: v_wmma_f16_16x16x64_bf8_fp8 v[56:59], v[8:15], v[24:31], v[56:59]
// CHECK-NEXT: v_wmma_f32_16x16x64_bf8_bf8 v[40:47], v[0:7], v[16:23], v[48:55]
// CHECK-NEXT: v_wmma_f32_16x16x64_bf8_bf8 v[40:47], v[8:15], v[24:31], v[40:47]
// CHECK-NEXT: v_wmma_f16_16x16x64_bf8_bf8 v[56:59], v[0:7], v[16:23], v[60:63]
// CHECK-NEXT: v_wmma_f16_16x16x64_bf8_bf8 v[56:59], v[8:15], v[24:31], v[56:59]
  s_endpgm
END_KERNEL forms
