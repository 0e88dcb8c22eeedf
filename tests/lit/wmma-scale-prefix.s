// RUN: %build
// RUN: %rewrite(--placement inline --rule wmma-completion-wait=off)
// RUN: llvm-objdump -d %t.a0 | FileCheck %s

.include "kernel.inc"

// Zero in the unused source, as shipped kernels have it. LLVM cannot even decode that.
// CHECK-LABEL: <unused_source>:
KERNEL unused_source
  .long 0xcc350000, 0x0003b1e0, 0xcc330098, 0x020221c0
  .long 0xcc3a0000, 0x0203b1e0, 0xcc330098, 0x020221c0
// CHECK-NEXT: v_wmma_scale_f32_16x16x128_f8f6f4 {{.*}} CC350000 0403B1E0 CC330098 020221C0
// CHECK-NEXT: v_wmma_scale16_f32_16x16x128_f8f6f4 {{.*}} CC3A0000 0403B1E0 CC330098 020221C0
  s_endpgm
END_KERNEL unused_source, 256

// Inline 0, code 0x80, means a scale of 1.0. The WMMA's own bytes stay.
// CHECK-LABEL: <bare>:
KERNEL bare
  v_wmma_f32_16x16x128_f8f6f4 v[0:7], v[16:27], v[32:47], v[0:7] matrix_a_fmt:MATRIX_FMT_FP6
// CHECK-NEXT: v_wmma_scale_f32_16x16x128_f8f6f4 v[0:7], v[16:27], v[32:47], v[0:7], 0, 0 {{.*}} CC350000 04010080 CC331000 04024110
  s_endpgm
END_KERNEL bare
