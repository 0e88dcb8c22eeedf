// RUN: %build
// RUN: %rewrite()
// RUN: %listing | grep -v -e v_nop -e s_code_end | FileCheck %s --implicit-check-not=s_add_pc

.include "kernel.inc"

// A short literal is signed: this goes back by 12.
// CHECK-LABEL: <near>:
KERNEL near
  s_add_pc_i64 4
  s_endpgm
  s_mov_b32 s0, 0
  .long 0xbe804bff, 0xfffffff4
// CHECK-NEXT: s_branch {{.*}} <near+0x8>
// CHECK: s_mov_b32 s0, 0
// CHECK-NEXT: s_branch {{.*}} <near+0x8>
  s_endpgm
END_KERNEL near

// The distance counts from the original site, so the kernel stays where it is.
// CHECK-LABEL: <by_register>:
KERNEL by_register
  s_add_pc_i64 s[0:1]
// CHECK-NEXT: s_branch {{.*}} <__hotswap_trampoline_
  s_endpgm
END_KERNEL by_register

// RUN: llvm-nm %t.a0 > %t.all && llvm-objdump -d %t.a0 >> %t.all
// RUN: FileCheck %s --check-prefix=SUM < %t.all
// SUM:      [[#%x,SITE:]] T by_register
// SUM:      <by_register>:
// SUM:      s_get_pc_i64 [[PC:s\[[0-9:]+\]]] // [[#%X,HERE:]]:
// SUM-NEXT: s_add_nc_u64 [[PC]], [[PC]], -[[#%u,HERE-SITE]]
// SUM-NEXT: s_add_nc_u64 [[PC]], [[PC]], s[0:1]
// SUM-NEXT: s_set_pc_i64 [[PC]]
