// The cluster barrier's answer is read: at once, round a loop, or after a call.
// RUN: %build
// RUN: %refuse()
// RUN: FileCheck %s < %t.log
// CHECK:      error: at_once at 0x{{[0-9a-f]+}}: s_barrier_signal_isfirst -3
// CHECK-NEXT:   barrier-isfirst: the code reads which wave
// CHECK-NEXT:   help: {{.*}}mode `always`
// CHECK-NEXT: error: round_a_loop at
// CHECK:      error: after_a_call at
// CHECK:      3 sites cannot be rewritten; nothing was written

// RUN: %rewrite(--rule barrier-isfirst=always)
// RUN: %listing | FileCheck %s --check-prefix=ALWAYS --implicit-check-not=isfirst
// RUN: grep 'warning: .* SCC is read' %t.log | count 3
// ALWAYS-COUNT-3: s_barrier_signal -3

// RUN: %rewrite(--on-failure trap)
// RUN: %listing | FileCheck %s --check-prefix=TRAP --implicit-check-not=isfirst
// RUN: grep 'warning: .* became a trap' %t.log | count 3
// TRAP-COUNT-3: s_trap 2

.include "kernel.inc"

KERNEL at_once
  s_barrier_signal_isfirst -3
  s_wait_kmcnt 0
  s_cselect_b32 s2, 1, 0
  s_endpgm
END_KERNEL at_once

KERNEL round_a_loop
1:
  s_cselect_b32 s2, 1, 0
  s_barrier_signal_isfirst -3
  s_cbranch_vccz 1b
  s_endpgm
END_KERNEL round_a_loop

KERNEL after_a_call
  s_barrier_signal_isfirst -3
  s_swap_pc_i64 s[30:31], s[4:5]
  s_cselect_b32 s2, 1, 0
  s_endpgm
END_KERNEL after_a_call
