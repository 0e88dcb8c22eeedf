// The kernel adds a distance in registers to its own PC, and so enters a function in the middle.
START
  INDEX B, .Lmiddle-.Lhere
  s_mov_b32 s[B+1], 0
  s_get_pc_i64 s[A:A+1]
.Lhere:
  s_add_nc_u64 s[A:A+1], s[B:B+1], s[A:A+1]
  s_swap_pc_i64 s[LINK:LINK+1], s[A:A+1]
FINISH

BEGIN_FUNCTION neighbour
  SHOW 1
.Lmiddle:
  SHOW 2
  HOT_SITE
  s_set_pc_i64 s[LINK:LINK+1]
END_CODE neighbour
