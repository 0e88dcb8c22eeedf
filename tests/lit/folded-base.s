// A compiler may fold a constant into an array's address, which then lies anywhere in its own code.
// RUN: %build
// RUN: %rewrite(--placement inline)
// RUN: %listing | FileCheck %s --implicit-check-not=ds_load_2addr
// CHECK:      s_cbranch_scc1
// CHECK-NEXT: ds_load_b32

.include "kernel.inc"

KERNEL compiled
  s_setreg_imm32_b32 hwreg(HW_REG_WAVE_MODE, 25, 1), 1
  s_get_pc_i64 s[2:3]
  s_add_nc_u64 s[2:3], s[2:3], .Lbase@rel64+4
  global_load_b32 v1, v0, s[2:3] scale_offset
  s_cbranch_scc1 1f
.Lbase:
  ds_load_2addr_b32 v[2:3], v0 offset1:9
1:
  s_endpgm
END_KERNEL compiled
