// Every failed site is listed. The assembler rejects most of these, hence the raw words.
// RUN: %build
// RUN: %refuse()
// RUN: FileCheck %s < %t.log

.include "kernel.inc"

// CHECK:      error: scalar_c at {{.*}}: v_wmma_f32_16x16x128_fp8_fp8 v[0:7], v[16:31], v[32:47], s[0:7]
// CHECK-NEXT: wmma-k128: an operand is of a kind
KERNEL scalar_c
  .long 0xcc800000, 0x18024110
  s_endpgm
END_KERNEL scalar_c

// CHECK:      error: clamped at
// CHECK-NEXT: wmma-k128: it sets clamp
// CHECK:      error: clamped at
// CHECK-NEXT: wmma-m32-split: it sets clamp
// CHECK:      error: clamped at
// CHECK-NEXT: wmma-scale-wrap: it sets clamp
KERNEL clamped
  .long 0xcc808000, 0x1a024110
  .long 0xcc88c000, 0x1a024110
  .long 0xcc338000, 0x02024110
  s_endpgm
END_KERNEL clamped

// CHECK:      error: past_v1023 at
// CHECK-NEXT: wmma-k128: an operand
KERNEL past_v1023
  s_set_vgpr_msb 3
  v_wmma_f32_16x16x128_fp8_fp8 v[0:7], v[248:263], v[32:47], 0
  s_endpgm
END_KERNEL past_v1023, 1024

// CHECK:      error: lone_prefix at {{.*}}: .long 0xcc350000
// CHECK-NEXT: decode:
KERNEL lone_prefix
  .long 0xcc350000, 0x04010080
  s_endpgm
END_KERNEL lone_prefix
