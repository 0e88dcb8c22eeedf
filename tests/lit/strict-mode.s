// For a B0 target nothing is done, but strict mode clears the mask outside a cluster.
// DEFINE: %{b0} = amdgcn-amd-amdhsa--gfx1250 amdgcn-amd-amdhsa--gfx1250:gfx1250-b0-specific+
// RUN: %build
// RUN: %rewrite(%{b0})
// RUN: cmp %t.co %t.a0
// RUN: %rewrite(%{b0} --strict-mode --placement inline)
// RUN: %listing | FileCheck %s

.include "kernel.inc"

// None of these instructions writes SCC, and A0's rules do not run.
// CHECK-LABEL: <may_be_clustered>:
KERNEL may_be_clustered
  s_clause 0
  ds_load_2addr_b32 v[0:1], v2 offset1:1
  tensor_load_to_lds s[0:3], s[4:11]
// CHECK-NEXT: s_clause
// CHECK-NEXT: ds_load_2addr_b32
// CHECK-NEXT: s_getreg_b32 [[FACTOR:s[0-9]+]], hwreg(HW_REG_IB_STS2, 6, 4)
// CHECK-NEXT: s_mul_i32 [[FACTOR]], [[FACTOR]], -1
// CHECK-NEXT: s_mul_hi_u32 [[FACTOR]], [[FACTOR]], 2
// CHECK-NEXT: s_mul_i32 [[FACTOR]], [[FACTOR]], s4
// CHECK-NEXT: s_pack_lh_b32_b16 s4, [[FACTOR]], s4
// CHECK-NEXT: s_wait_alu
// CHECK-NEXT: tensor_load_to_lds
  s_endpgm
END_KERNEL may_be_clustered

// CHECK-LABEL: <never_clustered>:
KERNEL never_clustered
  tensor_load_to_lds s[0:3], s[4:11]
// CHECK-NEXT: s_pack_hh_b32_b16 s4, 0, s4
  s_endpgm
END_KERNEL never_clustered

.amdgpu_metadata
amdhsa.version: [1, 2]
amdhsa.kernels:
  - {.name: never_clustered, .symbol: never_clustered.kd, .cluster_dims: [1, 1, 1],
     .vgpr_count: 64, .sgpr_count: 12, .max_flat_workgroup_size: 256, .wavefront_size: 32,
     .kernarg_segment_size: 0, .kernarg_segment_align: 4,
     .group_segment_fixed_size: 0, .private_segment_fixed_size: 0}
.end_amdgpu_metadata
