// RUN: %build
// RUN: %refuse()
// RUN: FileCheck %s < %t.log

.include "kernel.inc"

// With no metadata the workgroup may have 1,024 threads, which allows 128 VGPRs.
// CHECK:      error: cannot_grow at
// CHECK-NEXT: ds-addtid: the fix needs spare VGPRs
KERNEL cannot_grow
  ds_store_addtid_b32 v7
  READ_VGPRS 0, 127
  s_endpgm
END_KERNEL cannot_grow, 128

// CHECK:      error: nowhere_to_park at
// CHECK-NEXT: tensor-load-mask: the fix needs spare SGPRs
KERNEL nowhere_to_park
  tensor_load_to_lds s[8:11], s[12:19]
  READ_SGPRS
  READ_VGPRS 0, 127
  s_endpgm
END_KERNEL nowhere_to_park, 128

// No kernel is seen to call this. That must not read as "no registers in use": any kernel might.
// CHECK:      error: no_known_caller at
// CHECK-NEXT: ds-addtid: the fix needs spare VGPRs
FUNCTION no_known_caller
  ds_store_addtid_b32 v7
  s_set_pc_i64 s[30:31]
END_FUNCTION no_known_caller
