// Words that cannot run are no fault, and those that are read as data keep their value.
// RUN: %build
// RUN: %rewrite(--placement inline)
// RUN: llvm-objdump -s -j .text %t.a0 | FileCheck %s --check-prefix=DATA
// RUN: FileCheck %s < %t.log
// DATA:  010085bf ffffffff
// DATA:  020085bf
// CHECK:      clause-nop: 1 in place
// CHECK-NEXT: ds-2addr-split: 1 by trampoline

.include "kernel.inc"

KERNEL reads_a_table
  s_get_pc_i64 s[0:1]
1:
  s_add_nc_u64 s[0:1], s[0:1], 2f - 1b
  s_load_b64 s[2:3], s[0:1]
  ds_load_2addr_b32 v[0:1], v2 offset1:1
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

KERNEL before_an_object
  s_endpgm
END_KERNEL before_an_object
  .type table,@object
table:
  .long 0xbf850002
