// DEFINE: %{b0} = amdgcn-amd-amdhsa--gfx1250 amdgcn-amd-amdhsa--gfx1250:gfx1250-b0-specific+
// RUN: %build
// RUN: %rewrite(--entry-trampolines)
// RUN: %listing | grep -v s_code_end | FileCheck %s --implicit-check-not=.stub
// RUN: hotswap-rewrite %t.co --verify %t.a0
// RUN: %rewrite(%{b0} --entry-trampolines)
// RUN: llvm-nm %t.a0 | grep stub | count 4

.include "kernel.inc"

// The stubs lie in the padding after this kernel, out of a branch's reach from the others.
KERNEL far
  s_endpgm
END_KERNEL far
  .fill 40000, 4, 0xbf9f0000

KERNEL stays
  s_endpgm
END_KERNEL stays, 64, 20

KERNEL has_old_prefix
  global_wb
  v_nop
  s_endpgm
END_KERNEL has_old_prefix

KERNEL has_comgr_prefix
  global_prefetch_b8 v0, s[0:1] scope:SCOPE_SE
  v_nop
  s_endpgm
END_KERNEL has_comgr_prefix

KERNEL has_faulty_prefix
  global_prefetch_b8 v[0:1], off scope:SCOPE_SE
  v_nop
  s_endpgm
END_KERNEL has_faulty_prefix

// CHECK: <far.stub>:
// CHECK-NEXT: s_mov_b64 s[64:65], 0
// CHECK-NEXT: v_nop
// CHECK-NEXT: global_prefetch_b8 v0, s[64:65] scope:SCOPE_SE
// CHECK-NEXT: s_branch {{.*}} <far>
// CHECK: <stays.stub>:
// CHECK: global_prefetch_b8
// CHECK-NEXT: s_get_pc_i64 s[64:65]
// CHECK-NEXT: s_add_nc_u64 s[64:65], s[64:65],
// CHECK-NEXT: s_set_pc_i64 s[64:65]
// CHECK: <has_faulty_prefix.stub>:

// A kernel with its fixes in line takes the prefix in line, and its loop does not run it again.
// CHECK: <moves>:
KERNEL moves
1:
  ds_load_2addr_b32 v[0:1], v2 offset1:2
  s_cbranch_scc1 1b
// CHECK-NEXT: s_mov_b64 s[64:65], 0
// CHECK-NEXT: v_nop
// CHECK-NEXT: global_prefetch_b8 v0, s[64:65] scope:SCOPE_SE
// CHECK-NEXT: ds_load_b32 v0, v2
// CHECK: s_cbranch_scc1 {{.*}} <moves+0x14>
  s_endpgm
END_KERNEL moves
