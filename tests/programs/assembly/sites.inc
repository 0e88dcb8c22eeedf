// Each SITE_ macro holds instructions that a rule matches, and shows what they give. It may use 40
// VGPRs from V, the SGPR pair T, s88 to s99, M0 and LDS. K is any 16-bit number but 0.

.macro FILL_VGPRS first, count, value:vararg
  .set .Lat, \first
  .rept \count
    v_mov_b32 v[.Lat], \value
    .set .Lat, .Lat + 1
  .endr
.endm

.macro LANE_ADDRESS into
  v_mbcnt_lo_u32_b32 v[\into], -1, 0
  v_lshlrev_b32 v[\into], 6, v[\into]
.endm

.macro SITE_TWO_ADDRESSES
  LANE_ADDRESS V
  v_mov_b32 v[V+1], K
  v_mov_b32 v[V+2], K + 1
  ds_store_2addr_b32 v[V], v[V+1], v[V+2] offset0:1 offset1:3 + K % 9
  ds_load_2addr_b32 v[V:V+1], v[V] offset0:3 + K % 9 offset1:1
  s_wait_dscnt 0
  SHOW v[V]
  SHOW v[V+1]
.endm

// Each half overwrites what the other reads, so spare registers are needed.
.macro SITE_EXCHANGE
  LANE_ADDRESS V
  FILL_VGPRS V+2, 2, K + .Lat
  ds_store_2addr_b32 v[V], v[V+2], v[V+3] offset1:2
  FILL_VGPRS V+2, 2, 7 * K + .Lat
  ds_storexchg_2addr_rtn_b32 v[V+2:V+3], v[V], v[V+3], v[V+2] offset1:2
  ds_load_b32 v[V+4], v[V]
  s_wait_dscnt 0
  SHOW v[V+2]
  SHOW v[V+3]
  SHOW v[V+4]
.endm

.macro SITE_FAR_OFFSET
  LANE_ADDRESS V
  FILL_VGPRS V+2, 4, K + .Lat
  ds_store_2addr_stride64_b64 v[V], v[V+2:V+3], v[V+4:V+5] offset0:130 offset1:8
  ds_load_2addr_stride64_b64 v[V+6:V+9], v[V] offset0:8 offset1:130
  s_wait_dscnt 0
  SHOW v[V+6]
  SHOW v[V+9]
.endm

.macro SITE_ADDTID
  s_mov_b32 m0, 0x10000 + K % 64 * 4
  v_mov_b32 v[V], K
  ds_store_addtid_b32 v[V] offset:16
  ds_load_addtid_b32 v[V+1] offset:16
  s_wait_dscnt 0
  SHOW v[V+1]
  SHOW m0
.endm

.macro SITE_CLUSTER_LOAD
  SHOW K
  s_wait_storecnt 0
  s_mov_b32 m0, 1
  s_clause 1
  cluster_load_b32 v[V], v0, s[2:3] offset:-128 scale_offset
  global_load_b32 v[V+1], v0, s[2:3] offset:-128 scale_offset
  s_wait_loadcnt 0
  SHOW v[V]
.endm

// A descriptor that moves nothing, with a multicast mask.
.macro TENSOR_DESCRIPTOR
  .irp pair, 88, 90, 92, 94, 96, 98
    s_mov_b64 s[\pair:\pair+1], 0
  .endr
  s_mov_b32 s92, 0x10000 + K
.endm

.macro SITE_TENSOR_LOAD
  TENSOR_DESCRIPTOR
  tensor_load_to_lds s[88:91], s[92:99]
  s_wait_tensorcnt 0
  SHOW s92
.endm

.macro SITE_MANY_TENSOR_OPERATIONS
  TENSOR_DESCRIPTOR
  .rept 6 + K % 2
    tensor_load_to_lds s[88:91], s[92:99]
    tensor_store_from_lds s[88:91], s[92:99]
  .endr
  s_wait_tensorcnt 0
.endm

.macro SITE_FLAT_SCRATCH_BASE
  FILL_VGPRS V, 2, K
  s_mov_b64 s[T:T+1], src_flat_scratch_base_hi
  v_add_nc_u64 v[V+2:V+3], src_flat_scratch_base_lo, v[V:V+1]
  v_subrev_nc_u32 v[V+2], s[T], v[V+2]
  SHOW v[V+2]
.endm

// Every input is 0 or 2, so that no order of summation rounds.
.macro MULTIPLY slots, instruction:vararg
  FILL_VGPRS V+16, 24, 0x40004040
  \instruction
  .rept \slots
    v_nop
  .endr
  SHOW v[V+1]
.endm

.macro SITE_WMMA_K128
  MULTIPLY 4, v_wmma_f32_16x16x128_fp8_bf8 v[V:V+7], v[V+16:V+31], v[V+24:V+39], 1.0
.endm

.macro SITE_WMMA_K128_F16
  MULTIPLY 4, v_wmma_f16_16x16x128_bf8_fp8 v[V:V+3], v[V+16:V+31], v[V+24:V+39], 0
.endm

.macro SITE_WMMA_32_ROWS
  MULTIPLY 8, v_wmma_f32_32x16x128_f4 v[V:V+15], v[V+16:V+31], v[V+32:V+39], 0
.endm

.macro SITE_WMMA_UNSCALED
  MULTIPLY 4, v_wmma_f32_16x16x128_f8f6f4 v[V:V+7], v[V+16:V+31], v[V+24:V+39], 0
.endm

// A scale prefix whose unused source is 0, which LLVM cannot write.
.macro SITE_WMMA_OLD_PREFIX
  MULTIPLY 8, .long 0xcc350000, 0x00010080, 0xcc330000 + V, 0x02000000 + ((280 + V) << 9) + 272 + V
.endm

.macro SITE_E5M3_DECODE
  v_mov_b32 v[V], K % 255
  s_cmp_eq_u32 s0, s0
  v_cvt_f32_fp8_e64 v[V+1], v[V] clamp
  s_cselect_b32 s[T], 1, 2
  SHOW v[V+1]
  SHOW s[T]
.endm

.macro SITE_E5M3_ENCODE
  FILL_VGPRS V, 3, 0x3f000000 + K * 997
  v_cvt_pk_fp8_f32 v[V], v[V+1], 2.0 clamp
  v_cvt_sr_fp8_f32 v[V], v[V+1], v[V+2] byte_sel:2 clamp
  SHOW v[V]
.endm

.macro SITE_BLOCK16
  FILL_VGPRS V, 3, 0x38404038
  v_mov_b32 v[V+3], 0x7e7f8081
  v_cvt_scale_pk8_f32_fp8 v[V+8:V+15], v[V:V+1], v[V+3] scale_sel:8 + K % 4
  v_cvt_scale_pk8_f16_fp4 v[V+4:V+7], v[V], v[V+3] scale_sel:4 + K % 4
  SHOW v[V+8]
  SHOW v[V+4]
.endm

.macro SITE_BARRIER
  s_barrier_signal_isfirst -1
  s_barrier_wait -1
  s_get_barrier_state s[T], -1
  s_wait_kmcnt 0
  s_cmp_eq_u32 s0, 0
.endm

.macro SITE_SLEEP_AND_HALT
  s_monitor_sleep 0x8000
  s_sethalt 0
.endm

.macro SITE_MODE_WRITE
  s_getreg_b32 s[T], hwreg(HW_REG_WAVE_MODE)
  s_setreg_b32 hwreg(HW_REG_WAVE_MODE), s[T]
  s_nop 0
.endm

.macro SITE_ADD_PC
  s_add_pc_i64 4
  s_endpgm
.endm

// The instruction after the permutation has to grow, so a branch could come to follow it.
.macro SITE_PERMUTATION
  FILL_VGPRS V, 4, K % 255
  v_perm_pk16_b4_u4 v[V+4:V+5], v[V], v[V+1], v[V+2:V+3]
  .if K % 2
    v_cvt_f32_fp8_e64 v[V+1], v[V] clamp
  .endif
  s_nop 0
  SHOW v[V+1]
.endm

.macro SITE_ASYNC_BARRIER
  v_mov_b32 v[V], 0x8000
  ds_atomic_async_barrier_arrive_b64 v[V]
  s_wait_asynccnt 0
.endm

// Y reads the wave's last VGPR, if that lies in the current bank.
.macro SITE_DUAL_F64
  FILL_VGPRS V, 4, 0
  v_mov_b32 v[LAST_VGPR], K
  v_dual_add_f64 v[V+4:V+5], v[V:V+1], v[V+2:V+3] :: v_dual_mov_b32 v[V+7], v[LAST_VGPR]
  SHOW v[V+7]
.endm

// The first bank's 128 VGPRs are all read later, so none is spare.
.macro SITE_NO_SPARE_VGPR
  FILL_VGPRS 9, 55, K % 200 + .Lat - 9
  s_mov_b32 m0, 0x10000
  v_cvt_f32_fp8_e64 v9, v10 clamp
  ds_store_addtid_b32 v11
  s_wait_dscnt 0
  .set .Lat, 0
  .rept 128
    .if .Lat > 9 && .Lat < 64
      v_add_nc_u32 v9, v9, v[.Lat]
    .elseif .Lat >= 4 && .Lat <= 8
      // The other lanes hold addresses, on whose values nothing may depend.
      v_readlane_b32 vcc_lo, v[.Lat], 31
    .else
      v_cmp_eq_u32 vcc_lo, 0, v[.Lat]
    .endif
    .set .Lat, .Lat + 1
  .endr
  SHOW v9
.endm

.macro SITE_NO_SPARE_SGPR
  TENSOR_DESCRIPTOR
  tensor_load_to_lds s[88:91], s[92:99]
  s_wait_tensorcnt 0
  .set .Lat, 0
  .rept 53
    s_cmp_eq_u64 s[.Lat:.Lat+1], 0
    .set .Lat, .Lat + 2
  .endr
  SHOW s92
.endm
