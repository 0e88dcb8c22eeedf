// A callback's site is further than a branch reaches from both its ends.
START
  ADDRESS A, callback
  v_mov_b64 v[10:11], s[A:A+1]
  v_mov_b32 v2, 0x100000
  global_store_b64 v2, v[10:11], s[2:3]
  s_wait_storecnt 0
  global_load_b64 v[12:13], v2, s[2:3]
  s_wait_loadcnt 0
  v_readfirstlane_b32 s[B], v12
  v_readfirstlane_b32 s[B+1], v13
  s_swap_pc_i64 s[LINK:LINK+1], s[B:B+1]
  SHOW 5
FINISH

BEGIN_FUNCTION callback
  FILLER
  SITE_TWO_ADDRESSES
  FILLER
  s_set_pc_i64 s[LINK:LINK+1]
END_CODE callback
