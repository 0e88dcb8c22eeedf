// No replacement names VCC or EXEC, or uses a scalar instruction that writes SCC.
// RUN: %build
// RUN: %rewrite(--placement trampoline --rule cluster-load=mask --rule wmma-k128=scaled)
// RUN: %listing | sed -e '1,/s_endpgm/d' > %t.new
// RUN: grep -c s_branch %t.new | FileCheck %s
// RUN: not grep -E 'vcc|exec|v_cmp' %t.new
// RUN: grep -E '^\s+s_' %t.new | not grep -v -E 's_(mov|mul|pack|wait|getreg|setreg|set_vgpr|denorm|nop|branch|code_end)'
// CHECK: {{^}}9{{$}}

.include "kernel.inc"

KERNEL flags_are_live
  s_cmp_eq_u32 s0, 0
  v_cmp_eq_u32 vcc_lo, 0, v1
  v_cvt_f32_fp8_e64 v2, v3 clamp
  v_cvt_pk_fp8_f32 v2, v3, v4 clamp
  v_cvt_sr_fp8_f32 v2, v3, v4 clamp
  ds_store_addtid_b32 v7
  ds_store_2addr_stride64_b64 v0, v[4:5], v[6:7] offset0:200
  cluster_load_b32 v1, v2, s[4:5]
  tensor_load_to_lds s[8:11], s[12:19]
  v_add_nc_u64 v[0:1], src_flat_scratch_base_lo, v[2:3]
  v_wmma_f16_16x16x128_fp8_fp8 v[40:43], v[8:23], v[24:39], 0
  v_cndmask_b32 v4, v5, v6, vcc_lo
  s_mov_b32 vcc_lo, 0
  s_cselect_b32 s1, vcc_hi, s12
  s_endpgm
END_KERNEL flags_are_live
