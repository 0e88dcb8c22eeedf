// The jump may land on a read of any SGPR or of VCC, and nothing could be restored after it.
// RUN: %build
// RUN: %refuse()
// RUN: FileCheck %s < %t.log
// CHECK: add-pc: the fix needs spare SGPRs

.include "kernel.inc"

KERNEL no_pair
  READ_ALL_SCALARS
  s_add_pc_i64 s[0:1]
  s_endpgm
END_KERNEL no_pair
