// What surrounds a site.
// RUN: %build
// RUN: %rewrite(--placement inline)
// RUN: %listing | FileCheck %s

.include "kernel.inc"

// A delay hint that counts across a replacement is misaimed, which costs only time. It is kept.
// CHECK-LABEL: <delay_hint>:
KERNEL delay_hint
  s_delay_alu instid0(VALU_DEP_1) | instskip(SKIP_1) | instid1(VALU_DEP_2)
  v_mov_b32 v1, v0
  ds_store_addtid_b32 v7
  v_mov_b32 v2, v0
// CHECK-NEXT: s_delay_alu instid0(VALU_DEP_1) | instskip(SKIP_1) | instid1(VALU_DEP_2)
// CHECK-NEXT: v_mov_b32_e32 v1, v0
// CHECK: ds_store_b32
// CHECK: v_mov_b32_e32 v2, v0
  s_endpgm
END_KERNEL delay_hint

// Every dead register here is an operand of the WMMA, which is still running.
// CHECK-LABEL: <dead_but_in_use>:
KERNEL dead_but_in_use
  v_wmma_i32_16x16x64_iu8 v[0:7], v[8:15], v[16:23], v[0:7]
  ds_store_addtid_b32 v30
// CHECK-NEXT: v_wmma
// CHECK-COUNT-8: v_nop
// CHECK: v_mbcnt_lo_u32_b32 v0,
  s_endpgm
END_KERNEL dead_but_in_use

// The load that reads the transcendental's result keeps its place and gets no new neighbour.
// CHECK-LABEL: <after_a_transcendental>:
KERNEL after_a_transcendental
  ds_load_2addr_b32 v[4:5], v0 offset1:1
  v_exp_f32 v2, v0
  cluster_load_async_to_lds_b32 v1, v[2:3], off
// CHECK: v_exp_f32
// CHECK-NEXT: global_load_async_to_lds_b32 v1, v[2:3], off
  s_endpgm
END_KERNEL after_a_transcendental
  ds_load_2addr_b32 v[4:5], v0 offset1:1

// Only s30 is dead, and each replacement is done with it before the next begins.
// CHECK-LABEL: <two_sites>:
KERNEL two_sites
  tensor_load_to_lds s[8:11], s[12:19]
  tensor_load_to_lds s[8:11], s[20:27]
  s_mov_b32 s30, 0
  READ_SGPRS
// CHECK: s_mov_b32 s30, s12
// CHECK: s_mov_b32 s30, s20
  s_endpgm
END_KERNEL two_sites
