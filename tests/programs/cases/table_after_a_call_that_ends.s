// The call serves only to take the table's address, and its target never jumps.
START
  HOT_SITE
  s_call_i64 s[A:A+1], .Lafter
  .float 1.0, -1.04
.Lafter:
  v_mov_b32 v4, 4
  global_load_b32 v4, v4, s[A:A+1]
  s_wait_loadcnt 0
  SHOW v4
FINISH
