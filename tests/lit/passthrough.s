// An object that needs nothing comes back byte for byte. Each line nearly matches a rule.
// RUN: %build
// RUN: %rewrite()
// RUN: cmp %t.co %t.a0
// RUN: FileCheck %s < %t.log
// CHECK: nothing needs rewriting

.include "kernel.inc"

KERNEL near_misses
  global_load_b32 v1, v[2:3], off
  s_barrier_signal -3
  s_mov_b32 s0, 0xbf850001 // This literal is the encoding of s_clause.
  ds_load_b64 v[4:5], v1 offset:8
  global_load_addtid_b32 v1, s[0:1]
  tensor_store_from_lds s[0:3], s[4:11]
  s_setreg_imm32_b32 hwreg(26, 0, 2), 2
  s_round_mode 0
  s_monitor_sleep 0x7f
  s_sleep 0x8000
  s_mov_b64 s[0:1], src_flat_scratch_base_lo
  v_mov_b32 v1, src_flat_scratch_base_hi
  v_add_nc_u64 v[0:1], 230, v[230:231]
  v_cvt_pk_fp8_f32 v1, v2, v3
  v_cvt_sr_fp8_f32 v1, v2, v3 byte_sel:1
  v_cvt_f32_fp8_e64 v1, v2 byte_sel:1
  v_cvt_f32_fp8_e32 v1, v2
  v_cvt_scale_pk8_f16_fp8 v[4:7], v[2:3], v1 scale_sel:7
  v_cvt_scale_pk8_f16_fp4 v[4:7], v2, v1 scale_sel:3
  v_wmma_f32_16x16x32_f16 v[0:7], v[8:15], v[16:23], v[0:7]
  v_wmma_scale16_f32_16x16x128_f8f6f4 v[24:31], v[32:47], v[48:63], 0, v[64:65], v[66:67]
  s_wait_alu 0xf9f
  s_endpgm
END_KERNEL near_misses, 256
