// An endless sleep is bounded; a halt and a barrier query are kept, with warnings.
// RUN: %build
// RUN: %rewrite()
// RUN: %listing | FileCheck %s
// RUN: FileCheck %s --check-prefix=LOG < %t.log
// LOG: warning: scalar at 0x{{.*}}: sethalt-nop: on A0 a halt
// LOG: warning: scalar at 0x{{.*}}: barrier-state: s_get_barrier_state may give another result

// RUN: %rewrite(--rule sethalt-nop=on --rule barrier-state=off)
// RUN: %listing | FileCheck %s --check-prefix=REMOVED
// RUN: not grep warning %t.log
// REMOVED:      s_monitor_sleep
// REMOVED-NEXT: s_nop 0

.include "kernel.inc"

// CHECK-LABEL: <scalar>:
KERNEL scalar
  s_monitor_sleep 0x8003
  s_sethalt 1
  s_get_barrier_state s0, -1
// CHECK-NEXT: s_monitor_sleep 0x7f
// CHECK-NEXT: s_sethalt 1
// CHECK-NEXT: s_get_barrier_state s0, -1
  s_endpgm
END_KERNEL scalar
