// RUN: %build
// RUN: %rewrite(--placement inline)
// RUN: %listing | FileCheck %s
// RUN: hotswap-rewrite %t.co --verify %t.a0

.include "kernel.inc"

// CHECK-LABEL: <unpadded>:
KERNEL unpadded
  v_perm_pk16_b4_u4 v[0:1], v2, v3, v[4:5]
  v_add_f32 v8, v9, v9
// CHECK-NEXT: v_perm_pk16_b4_u4
// CHECK-NEXT: v_nop
// CHECK-NEXT: v_add_f32
  s_endpgm
END_KERNEL unpadded

// CHECK-LABEL: <padded>:
KERNEL padded
  v_perm_pk16_b4_u4 v[0:1], v2, v3, v[4:5]
  v_nop
// CHECK-NEXT: v_perm_pk16_b4_u4
// CHECK-NEXT: v_nop
// CHECK-NEXT: s_endpgm
  s_endpgm
END_KERNEL padded
