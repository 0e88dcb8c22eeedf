// With the rule off clauses stay, but not one with a patch inside.
// RUN: %build
// RUN: %rewrite(--placement inline --rule clause-nop=off)
// RUN: %listing | FileCheck %s
// RUN: FileCheck %s --check-prefix=LOG < %t.log
// LOG: warning: clause-nop: the rule is off

.include "kernel.inc"

// CHECK-LABEL: <clauses>:
KERNEL clauses
  s_clause 1
  ds_load_b32 v1, v0
  ds_load_b32 v2, v0 offset:4
  s_clause 1
  ds_load_b32 v1, v0
  ds_load_2addr_b32 v[2:3], v0 offset1:2
// CHECK-NEXT: s_clause 0x1
// CHECK-NEXT: ds_load_b32 v1, v0
// CHECK-NEXT: ds_load_b32 v2, v0 offset:4
// CHECK-NEXT: s_nop 0
// CHECK-NEXT: ds_load_b32 v1, v0
// CHECK-NEXT: ds_load_b32 v2, v0
  s_endpgm
END_KERNEL clauses
