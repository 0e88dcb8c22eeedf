// RUN: %build
// RUN: %rewrite(--placement inline --preset cautious)
// RUN: %listing | FileCheck %s

.include "kernel.inc"

.macro K64 result, accumulator
  v_wmma_f32_16x16x64_fp8_fp8 v[\result:\result+7], v[32:39], v[40:47], v[\accumulator:\accumulator+7]
.endm

// CHECK-LABEL: <one_for_a_run>:
KERNEL one_for_a_run
  K64 0, 0
  s_set_vgpr_msb 0
  K64 8, 8
// CHECK-NEXT: v_wmma
// CHECK-NEXT: s_set_vgpr_msb
// CHECK-NEXT: v_wmma
// CHECK-NEXT: s_wait_alu depctr_va_vdst(0)
// CHECK-NEXT: s_endpgm
  s_endpgm
END_KERNEL one_for_a_run

// CHECK-LABEL: <third_reads_first>:
KERNEL third_reads_first
  K64 0, 0
  K64 8, 8
  K64 16, 0
  s_wait_alu 0xf9f
// CHECK-NEXT: v_wmma
// CHECK-NEXT: s_wait_alu depctr_va_vdst(0)
// CHECK-NEXT: v_wmma
// CHECK-NEXT: v_wmma
// CHECK-NEXT: s_wait_alu depctr_va_vdst(0)
// CHECK-NEXT: s_endpgm
  s_endpgm
END_KERNEL third_reads_first

// CHECK-LABEL: <another_kind_of_wait>:
KERNEL another_kind_of_wait
  K64 0, 0
  s_wait_alu 0x1f9f
// CHECK-NEXT: v_wmma
// CHECK-NEXT: s_wait_alu depctr_va_vdst(0)
// CHECK-NEXT: s_wait_alu depctr_va_vdst(1)
  s_endpgm
END_KERNEL another_kind_of_wait
