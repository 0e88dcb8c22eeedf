// One half of a dual instruction adds the distance between two labels.
BEGIN_KERNEL
  ADDRESS A, .Lfirst
  s_cbranch_execz .Lfirst
  v_mov_b32 v7, .Lsecond-.Lfirst
  v_dual_add_nc_u32 v4, s[A], v7 :: v_dual_mov_b32 v5, s[A+1]
  v_readfirstlane_b32 s[A], v4
  v_readfirstlane_b32 s[A+1], v5
  s_set_pc_i64 s[A:A+1]
.Lfirst:
  HOT_SITE
  SHOW 1
.Lsecond:
  SHOW 2
  s_endpgm
END_CODE k
