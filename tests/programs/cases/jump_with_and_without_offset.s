// One path jumps to an address, and another to that address plus the size of the first case.
START
  INDEX B, .Lsecond-.Lfirst
  s_mov_b32 s[B+1], 0
  ADDRESS A, .Lfirst
  s_cmp_lg_u32 s[B], 0
  s_cbranch_scc1 .Loffset
  s_set_pc_i64 s[A:A+1]
.Loffset:
  s_add_nc_u64 s[A:A+1], s[A:A+1], s[B:B+1]
  s_set_pc_i64 s[A:A+1]
.Lfirst:
  HOT_SITE
  SHOW 1
.Lsecond:
  HOT_SITE
  SHOW 2
FINISH
