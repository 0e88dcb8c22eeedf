// RUN: %build
// RUN: %rewrite(--placement inline)
// RUN: %listing | FileCheck %s

.include "kernel.inc"

// CHECK-LABEL: <descriptor_is_read_later>:
KERNEL descriptor_is_read_later
  tensor_load_to_lds s[8:11], s[12:19]
  s_mov_b32 s2, s12
// CHECK-NEXT: s_mov_b32 [[SAVED:s[0-9]+]], s12
// CHECK-NEXT: s_pack_hh_b32_b16 s12, 0, s12
// CHECK-NEXT: s_wait_alu depctr_sa_sdst(0)
// CHECK-NEXT: tensor_load_to_lds s[8:11], s[12:19]
// CHECK-NEXT: s_mov_b32 s12, [[SAVED]]
// CHECK-NEXT: s_wait_alu depctr_sa_sdst(0)
// CHECK-NEXT: s_mov_b32 s2, s12
  s_endpgm
END_KERNEL descriptor_is_read_later

// CHECK-LABEL: <descriptor_is_dead>:
KERNEL descriptor_is_dead
  tensor_load_to_lds s[0:3], s[4:11], s[12:15], s[16:19]
// CHECK-NEXT: s_pack_hh_b32_b16 s4, 0, s4
// CHECK-NEXT: s_wait_alu depctr_sa_sdst(0)
// CHECK-NEXT: tensor_load_to_lds s[0:3], s[4:11], s[12:15], s[16:19]
// CHECK-NEXT: s_endpgm
  s_endpgm
END_KERNEL descriptor_is_dead

// The encoding of shipped kernels, which LLVM cannot decode, keeps its bits.
// CHECK-LABEL: <older_encoding>:
KERNEL older_encoding
  .long 0xd0310000, 0, 0x7c7c241c
// CHECK-NEXT: s_pack_hh_b32_b16 s36, 0, s36
// CHECK-NEXT: s_wait_alu
// CHECK-NEXT: .long 0xd0310000
  s_endpgm
END_KERNEL older_encoding

// CHECK-LABEL: <branch_skips_the_guard>:
KERNEL branch_skips_the_guard
  s_cbranch_scc0 1f
  s_pack_hh_b32_b16 s4, 0, s4
  s_wait_alu 0xff9e
1:
  tensor_load_to_lds s[0:3], s[4:11]
// CHECK-NEXT: s_cbranch_scc0 {{.*}} <branch_skips_the_guard+0xc>
// CHECK-COUNT-2: s_pack_hh_b32_b16 s4, 0, s4
  s_endpgm
END_KERNEL branch_skips_the_guard
