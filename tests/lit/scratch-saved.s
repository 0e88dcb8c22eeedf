// With no metadata a workgroup may have 1,024 threads, which allows only 128 VGPRs.
// When all of them are live, one is saved and restored.
// RUN: %build
// RUN: %rewrite(--placement inline)
// RUN: %listing | FileCheck %s
// RUN: hotswap-rewrite %t.co --verify %t.a0
// RUN: llvm-objdump -D -j .rodata %t.a0 | grep 'private_segment_fixed_size 4' | count 1
// RUN: grep 'warning: in_memory at .* 4 bytes of scratch memory' %t.log

.include "kernel.inc"

// CHECK-LABEL: <in_sgprs>:
KERNEL in_sgprs
  ds_store_addtid_b32 v7
  READ_VGPRS 0, 127
// CHECK: v_readlane_b32 [[FIRST:s[0-9]+]], [[SAVED:v[0-9]+]], 0
// CHECK-COUNT-31: v_readlane_b32 {{s[0-9]+}}, [[SAVED]],
// CHECK: ds_store_b32 [[SAVED]], v7
// CHECK: v_writelane_b32 [[SAVED]], [[FIRST]], 0
// CHECK-COUNT-31: v_writelane_b32 [[SAVED]],
  s_endpgm
END_KERNEL in_sgprs, 128

// The SGPR's lane may be inactive, so the VGPR is stored for the active lanes and for the others.
// CHECK-LABEL: <in_memory>:
KERNEL in_memory
  tensor_load_to_lds s[8:11], s[12:19]
  READ_ALL_SCALARS
  READ_VGPRS 0, 127
// CHECK: scratch_store_b32 off, [[SAVED:v[0-9]+]], off
// CHECK: scratch_store_b32 off, [[SAVED]], off
// CHECK: v_writelane_b32 [[SAVED]], [[PARKED:s[0-9]+]], 0
// CHECK: tensor_load_to_lds
// CHECK: v_readlane_b32 [[PARKED]], [[SAVED]], 0
// CHECK-COUNT-2: scratch_load_b32 [[SAVED]], off, off
// CHECK: s_wait_loadcnt
  s_endpgm
END_KERNEL in_memory, 128
