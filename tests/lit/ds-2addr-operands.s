// RUN: %build
// RUN: %rewrite(--placement inline --preset cautious)
// RUN: %listing | FileCheck %s

.include "kernel.inc"

// CHECK-LABEL: <address_in_result>:
KERNEL address_in_result
  ds_load_2addr_b64 v[8:11], v9 offset0:3 offset1:7
// CHECK-NEXT: ds_load_b64 v[10:11], v9 offset:56
// CHECK-NEXT: ds_load_b64 v[8:9], v9 offset:24
// CHECK-NEXT: s_wait_dscnt 0x0
  s_endpgm
END_KERNEL address_in_result

// CHECK-LABEL: <cyclic_exchange>:
KERNEL cyclic_exchange
  ds_storexchg_2addr_rtn_b32 v[4:5], v1, v5, v4 offset1:2
// CHECK-NEXT: ds_storexchg_rtn_b32 [[HELD:v[023]]], v1, v5
// CHECK-NEXT: ds_storexchg_rtn_b32 v5, v1, v4 offset:8
// CHECK-NEXT: s_wait_dscnt 0x0
// CHECK: v_mov_b32_e32 v4, [[HELD]]
// CHECK: s_wait_alu depctr_va_vdst(0)
  s_endpgm
END_KERNEL cyclic_exchange

// 200 * 512 = 0x10000 + 36864.
// CHECK-LABEL: <offset_past_16_bits>:
KERNEL offset_past_16_bits
  ds_load_2addr_stride64_b64 v[4:7], v0 offset0:1 offset1:200
  ds_store_2addr_stride64_b64 v0, v[4:5], v[6:7] offset0:200
// CHECK-NEXT: ds_load_b64 v[4:5], v0 offset:512
// CHECK: v_add_nc_u32_e32 v6, 0x10000, v0
// CHECK-NEXT: s_wait_alu depctr_va_vdst(0)
// CHECK-NEXT: ds_load_b64 v[6:7], v6 offset:36864
// CHECK: v_add_nc_u32_e32 [[ADDRESS:v[123]]], 0x10000, v0
// CHECK-NEXT: s_wait_alu depctr_va_vdst(0)
// CHECK-NEXT: ds_store_b64 [[ADDRESS]], v[4:5] offset:36864
// CHECK-NEXT: ds_store_b64 v0, v[6:7]
  s_endpgm
END_KERNEL offset_past_16_bits

// CHECK-LABEL: <equal_offsets>:
KERNEL equal_offsets
  ds_store_2addr_b32 v1, v2, v3 offset0:5 offset1:5
  ds_storexchg_2addr_rtn_b32 v[4:5], v1, v2, v3 offset0:5 offset1:5
// CHECK-NEXT: ds_store_b32 v1, v3 offset:20
// CHECK-NEXT: s_wait_dscnt 0x0
// CHECK-NEXT: ds_storexchg_rtn_b32 v5, v1, v3 offset:20
// CHECK-NEXT: s_wait_dscnt 0x0
// CHECK: v_mov_b32_e32 v4, v5
  s_endpgm
END_KERNEL equal_offsets

// CHECK-LABEL: <counted_wait_is_kept>:
KERNEL counted_wait_is_kept
  ds_load_2addr_b32 v[2:3], v0 offset1:9
  ds_load_2addr_b32 v[6:7], v0 offset1:8
  ds_load_b32 v4, v1
  s_wait_dscnt 1
  v_mov_b32 v5, v3
// CHECK: ds_load_b32 v4, v1
// CHECK-NEXT: s_wait_dscnt 0x1
  s_endpgm
END_KERNEL counted_wait_is_kept

// CHECK-LABEL: <result_crosses_banks>:
KERNEL result_crosses_banks
  s_set_vgpr_msb 0x40
  ds_load_2addr_b64 v[254:257], v3 offset1:5
// CHECK-NEXT: s_set_vgpr_msb 64
// CHECK-NEXT: ds_load_b64 v[254:255] /*v[510:511]*/, v3
// CHECK-NEXT: s_wait_xcnt 0x0
// CHECK-NEXT: s_set_vgpr_msb 0x4080
// CHECK-NEXT: ds_load_b64 v[0:1] /*v[512:513]*/, v3 offset:40
// CHECK: s_set_vgpr_msb 0x8040
  s_endpgm
END_KERNEL result_crosses_banks, 1024

// The second datum moves from the src2 slot to the src1 slot, and takes its bank along.
// CHECK-LABEL: <data_in_unequal_banks>:
KERNEL data_in_unequal_banks
  s_set_vgpr_msb 0x24
  ds_store_2addr_b32 v1, v2, v3 offset1:1
// CHECK: ds_store_b32 v1, v2 /*v258*/
// CHECK: s_set_vgpr_msb 0x2428
// CHECK-NEXT: ds_store_b32 v1, v3 /*v515*/ offset:4
// CHECK: s_set_vgpr_msb 0x2824
  s_endpgm
END_KERNEL data_in_unequal_banks, 1024

// A load needs no switch, so it does not matter that the banks are unknown.
// CHECK-LABEL: <load_in_unknown_banks>:
KERNEL load_in_unknown_banks
  s_cbranch_scc0 1f
  s_set_vgpr_msb 0x41
1:
  ds_load_2addr_b32 v[2:3], v2 offset1:1
// CHECK: ds_load_b32 v3{{.*}} offset:4
// CHECK-NEXT: ds_load_b32 v2
  s_endpgm
END_KERNEL load_in_unknown_banks, 512
