// RUN: %build
// RUN: %refuse()
// RUN: FileCheck %s < %t.log
// CHECK-COUNT-2: tensor-load-mask: the second descriptor group does not lie in s0 to s105

.include "kernel.inc"

KERNEL null_and_too_high
  .long 0xd0710001, 0x7c000000, 0x7c7c7c00
  .long 0xd0710001, 0x7c000000, 0x7c7c6400
  s_endpgm
END_KERNEL null_and_too_high

// Clearing the mask would also change the first group.
// CHECK:      error: groups_overlap at
// CHECK-NEXT: tensor-load-mask:
KERNEL groups_overlap
  tensor_load_to_lds s[8:11], s[8:15]
  s_endpgm
END_KERNEL groups_overlap
