// RUN: %build
// RUN: %rewrite()
// RUN: cmp %t.co %t.a0

.include "kernel.inc"

KERNEL enough
  v_wmma_i32_16x16x64_iu8 v[0:7], v[16:23], v[24:31], v[0:7]
  // An accumulator is interlocked.
  v_wmma_i32_16x16x64_iu8 v[0:7], v[16:23], v[24:31], v[0:7]
  // This is v256.
  s_set_vgpr_msb 1
  v_mov_b32 v40, v0
  s_set_vgpr_msb 0x100
  .rept 7
  v_mov_b32 v41, v16
  .endr
  v_mov_b32 v40, v0
  s_endpgm
END_KERNEL enough, 512
