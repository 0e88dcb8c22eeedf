// The address escapes and the kernel jumps through a pointer, so the bytes may be code or data.
// RUN: %build
// RUN: %refuse()
// RUN: FileCheck %s < %t.log
// CHECK:      error: {{.*}}: s_clause 0x5
// CHECK-NEXT: clause-nop: {{.*}}data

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
