// A word that can run and does not decode fails.
// RUN: %build
// RUN: %refuse()
// RUN: FileCheck %s < %t.log
// CHECK:      error: unknown_word at {{.*}}: .long 0xffffffff
// CHECK-NEXT: decode: this word can be executed
// CHECK:      error: jumps_outside at {{.*}}: s_branch
// CHECK-NEXT: decode: it jumps to where no instruction starts
// CHECK:      error: jumps_into_literal at {{.*}}: s_cbranch_scc0
// CHECK-NEXT: decode: it jumps to where no instruction starts
// CHECK:      error: one_of_two_targets at {{.*}}: .long 0xffffffff
// CHECK-NEXT: decode: this word can be executed
// CHECK:      4 sites cannot be rewritten

// RUN: %rewrite(--on-failure trap --placement inline)
// RUN: %listing | FileCheck %s --check-prefix=TRAP
// TRAP-LABEL: <unknown_word>:
// TRAP:       v_mbcnt_lo_u32_b32
// TRAP:       s_trap 2
// TRAP-NEXT:  s_endpgm

.include "kernel.inc"

KERNEL unknown_word
  ds_store_addtid_b32 v7
  .long 0xffffffff
  s_endpgm
END_KERNEL unknown_word, 16

KERNEL jumps_outside
  s_branch 30000
  s_endpgm
END_KERNEL jumps_outside

// The literal is an s_clause to whoever takes the branch.
KERNEL jumps_into_literal
  s_cbranch_scc0 1
  s_mov_b32 s0, 0xbf850001
  s_endpgm
END_KERNEL jumps_into_literal

KERNEL one_of_two_targets
  s_get_pc_i64 s[4:5]
  s_cbranch_scc0 1f
  s_add_nc_u64 s[4:5], s[4:5], 4
1:
  s_add_nc_u64 s[4:5], s[4:5], 16
  s_set_pc_i64 s[4:5]
  s_endpgm
  ds_store_addtid_b32 v7
  .long 0xffffffff
  s_endpgm
END_KERNEL one_of_two_targets, 16
