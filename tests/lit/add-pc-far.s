// Beyond a branch's reach the jump goes through a spare pair, or else over islands.
// RUN: %build
// RUN: %rewrite(--placement inline)
// RUN: %listing | grep -v -e v_nop -e s_code_end -e s_cmp | FileCheck %s --implicit-check-not=s_add_pc

.include "kernel.inc"

// From the addition, it is 12 + 4 bytes to the end of the jump, and 160000 more: 0x27110.
// CHECK-LABEL: <spare_pair>:
KERNEL spare_pair
  s_cbranch_scc0 1f
  s_add_pc_i64 2f - 1f
1:
  .fill 40000, 4, 0x7e000000
2:
// CHECK-NEXT: s_cbranch_scc0
// CHECK-NEXT: s_get_pc_i64 [[PC:s\[[0-9:]+\]]]
// CHECK-NEXT: s_add_nc_u64 [[PC]], [[PC]], lit64(0x27110)
// CHECK-NEXT: s_set_pc_i64 [[PC]]
// CHECK-NEXT: s_endpgm
  s_endpgm
END_KERNEL spare_pair

// The normal flow jumps over an island.
// CHECK-LABEL: <no_pair>:
KERNEL no_pair
  s_cbranch_scc0 1f
  s_add_pc_i64 2f - 1f
1:
  .fill 40000, 4, 0x7e000000
2:
  READ_ALL_SCALARS
// CHECK-NEXT: s_cbranch_scc0
// CHECK-NEXT: s_branch {{.*}} <no_pair+0x[[#%x,HOP:]]>
// CHECK: s_branch 1 <no_pair+0x[[#%x,HOP+4]]>
// CHECK-NEXT: s_branch
// CHECK-NOT: s_set_pc
// CHECK: s_endpgm
  s_endpgm
END_KERNEL no_pair
