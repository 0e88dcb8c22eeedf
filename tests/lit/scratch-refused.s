// No register is free, and a stack of no fixed size leaves no place in scratch memory either.
// RUN: %build
// RUN: %refuse()
// RUN: FileCheck %s < %t.log

.include "kernel.inc"

KERNEL dynamic_stack
  s_call_i64 s[30:31], .Lfull
  READ_ALL_SCALARS
  READ_VGPRS 0, 127
  s_endpgm
END_KERNEL dynamic_stack, 128, 0, 0, 1

// CHECK:      error: full at
// CHECK-NEXT: ds-addtid: the fix needs spare
// CHECK:      error: full at
// CHECK-NEXT: tensor-load-mask: the fix needs spare
FUNCTION full
.Lfull:
  ds_store_addtid_b32 v7
  tensor_load_to_lds s[8:11], s[12:19]
  s_set_pc_i64 s[30:31]
END_FUNCTION full
