// Counts `v_nop` runs, so that the checks below read as numbers.
// RUN: %build
// RUN: %rewrite(--placement inline --rule wmma-completion-wait=off)
// RUN: %listing | uniq -c | FileCheck %s

.include "kernel.inc"

.macro IU8 first=0
  v_wmma_i32_16x16x64_iu8 v[\first:\first+7], v[16:23], v[24:31], v[32:39]
.endm

// Unrelated vector instructions count as slots; scalar and memory ones do not.
// CHECK-LABEL: <reads_result>:
KERNEL reads_result
  IU8
  v_mov_b32 v40, v41
  s_mov_b32 s0, 0
  ds_store_b32 v40, v0
  v_mov_b32 v40, v7
// CHECK-NEXT: 1 v_wmma
// CHECK-NEXT: 7 v_nop
// CHECK-NEXT: 1 v_mov_b32_e32 v40, v41
  s_endpgm
END_KERNEL reads_result

// CHECK-LABEL: <overwrites_input>:
KERNEL overwrites_input
  v_wmma_f32_16x16x32_f16 v[0:7], v[16:23], v[24:31], 0
  v_dual_mov_b32 v40, v1 :: v_dual_mov_b32 v17, v42
// CHECK-NEXT: 1 v_wmma
// CHECK-NEXT: 4 v_nop
  s_endpgm
END_KERNEL overwrites_input

// CHECK-LABEL: <result_feeds_wmma>:
KERNEL result_feeds_wmma
  IU8
  v_wmma_i32_16x16x64_iu8 v[40:47], v[0:7], v[24:31], 0
// CHECK-NEXT: 1 v_wmma
// CHECK-NEXT: 9 v_nop
  s_endpgm
END_KERNEL result_feeds_wmma

// CHECK-LABEL: <sparse>:
KERNEL sparse
  v_swmmac_i32_16x16x128_iu8 v[0:7], v[8:15], v[16:31], v[32:33]
  v_mov_b32 v33, 0
// CHECK-NEXT: 1 v_swmmac
// CHECK-NEXT: 4 v_nop
  s_endpgm
END_KERNEL sparse

// CHECK-LABEL: <round_a_loop>:
KERNEL round_a_loop
1:
  v_mov_b32 v40, v0
  IU8
  s_cbranch_scc1 1b
// CHECK: 1 v_wmma
// CHECK-NEXT: 8 v_nop
// CHECK-NEXT: 1 s_cbranch_scc1
  s_endpgm
END_KERNEL round_a_loop

// The padding of the second serves the first as well.
// CHECK-LABEL: <shared_padding>:
KERNEL shared_padding
  IU8 0
  IU8 8
  v_add_nc_u32 v40, v0, v8
// CHECK-NEXT: 1 v_wmma_i32_16x16x64_iu8 v[0:7]
// CHECK-NEXT: 1 v_wmma_i32_16x16x64_iu8 v[8:15]
// CHECK-NEXT: 8 v_nop
  s_endpgm
END_KERNEL shared_padding

// The table, not the spelling, says that this reads its address like a vector instruction.
// CHECK-LABEL: <lds_dma>:
KERNEL lds_dma
  IU8
  global_load_async_to_lds_b32 v40, v[2:3], off
// CHECK-NEXT: 1 v_wmma
// CHECK-NEXT: 8 v_nop
  s_endpgm
END_KERNEL lds_dma

// The address that a replacement computes is a vector write like any other.
// CHECK-LABEL: <made_by_a_patch>:
KERNEL made_by_a_patch
  IU8
  ds_load_addtid_b32 v16
// CHECK-NEXT: 1 v_wmma
// CHECK-NEXT: 8 v_nop
  s_endpgm
END_KERNEL made_by_a_patch

// CHECK-LABEL: <returns>:
FUNCTION returns
  IU8
  s_mov_b32 s0, 0
  s_set_pc_i64 s[30:31]
// CHECK-NEXT: 1 v_wmma
// CHECK-NEXT: 9 v_nop
END_FUNCTION returns
