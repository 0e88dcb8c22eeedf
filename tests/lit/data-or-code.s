// The address escapes and the kernel jumps through a pointer, so the bytes may be code or data.
// RUN: %build
// RUN: %refuse()
// RUN: FileCheck %s < %t.log
// CHECK:      error: {{.*}}: s_clause 0x5
// CHECK-NEXT: clause-nop: {{.*}}data
// CHECK:      error: {{.*}}: s_monitor_sleep 0x8000
// CHECK-NEXT: monitor-sleep: {{.*}}data
// CHECK:      error: {{.*}}: ds_load_2addr_b32
// CHECK-NEXT: ds-2addr-split: {{.*}}data

.include "kernel.inc"

KERNEL either
  s_get_pc_i64 s[2:3]
  s_add_nc_u64 s[2:3], s[2:3], .Lbytes@rel64+4
  v_mov_b64 v[0:1], s[2:3]
  global_store_b64 v2, v[0:1], s[0:1]
  s_load_b64 s[4:5], s[0:1], 8
  s_wait_kmcnt 0
  s_set_pc_i64 s[4:5]
END_KERNEL either
  .p2align 4
.Lbytes:
  .long 0xbf850005, 0xbfb00000

// What follows a conditional branch is read by index.
KERNEL indexed
  s_get_pc_i64 s[2:3]
  s_add_nc_u64 s[2:3], s[2:3], .Ltable@rel64+4
  global_load_b32 v2, v0, s[2:3] scale_offset
  s_cbranch_execnz 1f
.Ltable:
  s_monitor_sleep 0x8000
1:
  s_endpgm
END_KERNEL indexed

// One read of the PC serves a load, and gives the address that a subroutine hands back.
KERNEL handed_back
  s_call_i64 s[30:31], 1f
  s_set_pc_i64 s[4:5]
1:
  s_get_pc_i64 s[4:5]
2:
  s_add_nc_u64 s[6:7], s[4:5], 4f-2b
  s_load_b32 s6, s[6:7], 0
  s_add_nc_u64 s[4:5], s[4:5], 3f-2b
  s_set_pc_i64 s[30:31]
3:
  ds_load_2addr_b32 v[2:3], v0 offset1:9
  s_endpgm
END_KERNEL handed_back
4:
  .long 5
