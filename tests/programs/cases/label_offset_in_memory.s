// A label's address goes to LDS, and the distance to another is added to it there.
.macro THROUGH_LDS
  ds_store_b64 v6, v[4:5]
  ds_load_b64 v[4:5], v6
  s_wait_dscnt 0
.endm
BEGIN_KERNEL
  ADDRESS A, .Lfirst
  s_cbranch_execz .Lfirst
  v_mov_b64 v[4:5], s[A:A+1]
  v_mov_b32 v6, 64
  THROUGH_LDS
  v_add_nc_u32 v4, .Lsecond-.Lfirst, v4
  THROUGH_LDS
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
