// RUN: %build
// RUN: %rewrite(--placement inline)
// RUN: %listing | FileCheck %s
// RUN: hotswap-rewrite %t.co --verify %t.a0

.include "kernel.inc"

// The mask is the low half of the second group's first register.
// CHECK-LABEL: <zero_mask>:
KERNEL zero_mask
  s_mov_b32 s12, 0x30000
  tensor_load_to_lds s[8:11], s[12:19]
// CHECK-NEXT: s_mov_b32 s12, 0x30000
// CHECK-NEXT: tensor_load_to_lds
// CHECK-NEXT: s_endpgm
  s_endpgm
END_KERNEL zero_mask

// CHECK-LABEL: <one_bit>:
KERNEL one_bit
  s_mov_b32 s12, 0x38000
  tensor_load_to_lds s[8:11], s[12:19]
// CHECK-NEXT: s_mov_b32 s12, 0x38000
// CHECK-NEXT: s_pack_hh_b32_b16 s12, 0, s12
// CHECK-NEXT: s_wait_alu depctr_sa_sdst(0)
// CHECK-NEXT: tensor_load_to_lds
// CHECK-NEXT: s_endpgm
  s_endpgm
END_KERNEL one_bit

// CHECK-LABEL: <only_loads_read_it>:
KERNEL only_loads_read_it
1:
  tensor_load_to_lds s[8:11], s[12:19]
  s_wait_tensorcnt 0
  s_cbranch_scc0 1b
// CHECK-NEXT: s_pack_hh_b32_b16 s12, 0, s12
// CHECK-NEXT: s_wait_alu depctr_sa_sdst(0)
// CHECK-NEXT: tensor_load_to_lds
// CHECK-NEXT: s_wait_tensorcnt 0x0
  s_endpgm
END_KERNEL only_loads_read_it

// CHECK-LABEL: <read_later>:
KERNEL read_later
  tensor_load_to_lds s[8:11], s[12:19]
  s_cmp_eq_u32 s12, 0
// CHECK-NEXT: s_mov_b32 [[SAVED:s[0-9]+]], s12
// CHECK-NEXT: s_pack_hh_b32_b16 s12, 0, s12
// CHECK: tensor_load_to_lds
// CHECK-NEXT: s_mov_b32 s12, [[SAVED]]
  s_endpgm
END_KERNEL read_later
