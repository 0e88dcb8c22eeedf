// Each callee reads the word after its call and returns past it, by a way that hides its return address.
// RUN: %build
// RUN: %refuse()
// RUN: FileCheck %s < %t.log
// CHECK-COUNT-3: monitor-sleep: {{.*}}either code or data

.include "kernel.inc"

.macro CALLING name
  KERNEL \name
    s_call_i64 s[30:31], 1f
    s_monitor_sleep 0x8000
    s_endpgm
  1:
.endm

.macro RETURN name
    s_load_b32 s4, s[30:31], 0
    s_add_nc_u64 s[30:31], s[30:31], 4
    s_set_pc_i64 s[30:31]
  END_KERNEL \name
.endm

CALLING through_lds
  v_mov_b64 v[2:3], s[30:31]
  ds_store_b64 v0, v[2:3]
  ds_load_b64 v[4:5], v0
  s_wait_dscnt 0
  v_readfirstlane_b32 s30, v4
  v_readfirstlane_b32 s31, v5
RETURN through_lds

CALLING through_a_copied_vgpr
  v_writelane_b32 v2, s30, 0
  v_mov_b32 v4, v2
  v_readlane_b32 s30, v4, 0
RETURN through_a_copied_vgpr

CALLING through_an_unknown_lane
  v_writelane_b32 v2, s30, s8
  v_readlane_b32 s30, v2, s8
RETURN through_an_unknown_lane
