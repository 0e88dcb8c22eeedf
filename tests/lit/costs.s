// Two of the three splits lie in the loop. Each adds one instruction, or a drain as well.
// RUN: %build
// RUN: hotswap-rewrite %t.co -o %t.a0 --costs | FileCheck %s --check-prefixes=CHECK,STANDARD
// RUN: %{verify} %t.co %t.a0
// RUN: hotswap-rewrite %t.co -o %t.a0 --costs --preset cautious | FileCheck %s --check-prefixes=CHECK,CAUTIOUS
// RUN: %{verify} %t.co %t.a0
// CHECK:         LOOP INSTS LOOP WAITS JUMPS
// STANDARD-NEXT: {{^}} 2 0 0 {{.*}} loops
// CAUTIOUS-NEXT: {{^}} 4 2 0 {{.*}} loops

.include "kernel.inc"

KERNEL loops
  ds_load_2addr_b32 v[2:3], v0 offset1:9
1:
  ds_load_2addr_b32 v[4:5], v0 offset1:9
  ds_load_2addr_b32 v[6:7], v0 offset1:9
  s_add_co_u32 s0, s0, 1
  s_cbranch_scc0 1b
  s_endpgm
END_KERNEL loops
