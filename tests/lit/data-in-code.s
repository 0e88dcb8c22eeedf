// Words that cannot run are no fault, and those that are read as data keep their value.
// RUN: %build
// RUN: %rewrite(--placement inline)
// RUN: llvm-objdump -s -j .text %t.a0 | FileCheck %s --check-prefix=DATA
// RUN: FileCheck %s < %t.log
// DATA:  010085bf ffffffff
// DATA:  050085bf 0000b0bf
// DATA:  030085bf
// DATA:  020085bf 040085bf
// CHECK:      clause-nop: 1 in place
// CHECK-NEXT: ds-2addr-split: 1 inline

.include "kernel.inc"

KERNEL reads_a_table
  s_get_pc_i64 s[0:1]
1:
  s_add_nc_u64 s[0:1], s[0:1], 2f - 1b
  s_load_b64 s[2:3], s[0:1]
  ds_load_2addr_b32 v[0:1], v2 offset1:2
  s_endpgm
  .p2align 4
2:
  .long 0xbf850001, 0xffffffff
END_KERNEL reads_a_table

// Decoded in sequence, the data would swallow the clause as its literal.
KERNEL out_of_step
  s_branch 1f
  .long 0xbe8000ff
1:
  s_clause 0
  s_load_b32 s0, s[0:1]
  s_endpgm
END_KERNEL out_of_step

// This table even ends like code, but the kernel has no way to jump to it.
KERNEL passes_a_table_on
  s_get_pc_i64 s[0:1]
  s_add_nc_u64 s[0:1], s[0:1], .Ltable@rel64+4
  v_mov_b64 v[0:1], s[0:1]
  s_endpgm
  .p2align 4
.Ltable:
  .long 0xbf850005, 0xbfb00000
END_KERNEL passes_a_table_on

// A label with no type is no proof of code.
KERNEL reads_a_label
  s_get_pc_i64 s[0:1]
  s_add_nc_u64 s[0:1], s[0:1], untyped@rel64+4
  s_load_b32 s2, s[0:1]
  s_endpgm
END_KERNEL reads_a_label
  .p2align 4
untyped:
  .long 0xbf850003

KERNEL before_an_object
  s_endpgm
END_KERNEL before_an_object
  .p2align 4
  .type table,@object
table:
  .long 0xbf850002, 0xbf850004
  .size table, 8

// A pointer into an object is no function pointer.
.data
  .quad table + 4
