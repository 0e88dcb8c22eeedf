// RUN: %build
// RUN: %rewrite(--placement inline)
// RUN: %listing | FileCheck %s

.include "kernel.inc"

// CHECK-LABEL: <twelve>:
KERNEL twelve
  .rept 12
  tensor_store_from_lds s[8:11], s[12:19]
  .endr
// CHECK-COUNT-11: tensor_store_from_lds
// CHECK-NEXT: s_wait_tensorcnt 0xa
// CHECK-NEXT: tensor_store_from_lds
// CHECK-NEXT: s_endpgm
  s_endpgm
END_KERNEL twelve

// CHECK-LABEL: <eleven>:
KERNEL eleven
  .rept 11
  tensor_store_from_lds s[8:11], s[12:19]
  .endr
// CHECK-NOT: s_wait_tensorcnt
// CHECK: s_endpgm
  s_endpgm
END_KERNEL eleven

// CHECK-LABEL: <loop>:
KERNEL loop
1:
  tensor_store_from_lds s[8:11], s[12:19]
  s_cbranch_scc0 1b
// CHECK-NEXT: s_wait_tensorcnt 0xa
// CHECK-NEXT: tensor_store_from_lds
// CHECK-NEXT: s_cbranch_scc0 {{.*}} <loop>
  s_endpgm
END_KERNEL loop

// CHECK-LABEL: <loop_that_waits>:
KERNEL loop_that_waits
1:
  tensor_store_from_lds s[8:11], s[12:19]
  s_wait_tensorcnt 4
  s_cbranch_scc0 1b
// CHECK-NEXT: tensor_store_from_lds
// CHECK-NEXT: s_wait_tensorcnt 0x4
// CHECK-NEXT: s_cbranch_scc0
  s_endpgm
END_KERNEL loop_that_waits
