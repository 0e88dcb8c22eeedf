// The first clause holds the wave's first vector memory operation; the second is legal.
// RUN: %build
// RUN: %rewrite(--preset fast)
// RUN: %listing | FileCheck %s --check-prefixes=CHECK,KEPT
// RUN: %rewrite()
// RUN: %listing | FileCheck %s --check-prefixes=CHECK,GONE

// A rule overrides the preset, whichever comes first.
// RUN: %rewrite(--rule clause-nop=on --preset fast)
// RUN: %listing | FileCheck %s --check-prefixes=CHECK,GONE
// RUN: %rewrite(--preset cautious --rule clause-nop=illegal)
// RUN: %listing | FileCheck %s --check-prefixes=CHECK,KEPT

.include "kernel.inc"

// CHECK-LABEL: <clauses>:
KERNEL clauses
  .rept 2
  s_clause 1
  global_load_b32 v1, v0, s[0:1]
  global_load_b32 v2, v0, s[0:1] offset:4
  s_wait_loadcnt 0
  .endr
// CHECK-NEXT: s_nop 0
// CHECK: s_wait_loadcnt
// KEPT-NEXT: s_clause 0x1
// GONE-NEXT: s_nop 0
  s_endpgm
END_KERNEL clauses
