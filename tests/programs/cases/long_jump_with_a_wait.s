// A jump in Tensile's form, with a wait before its sum, to a site that has no room in reach.
START
  HOT_SITE
  s_get_pc_i64 s[A:A+1]
.Lhere:
  s_add_co_i32 s[B], .Lfar-.Lhere-4, 4
  s_cmp_ge_i32 s[B], 0
  s_cbranch_scc1 .Lforward
  s_abs_i32 s[B], s[B]
  s_sub_co_u32 s[A], s[A], s[B]
  s_sub_co_ci_u32 s[A+1], s[A+1], 0
  s_set_pc_i64 s[A:A+1]
.Lforward:
  s_wait_xcnt 0
  s_add_co_u32 s[A], s[A], s[B]
  s_add_co_ci_u32 s[A+1], s[A+1], 0
  s_set_pc_i64 s[A:A+1]
  SHOW 9
  FILLER
.Lfar:
  HOT_SITE
  SHOW 1
  FILLER
FINISH
