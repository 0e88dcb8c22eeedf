// The callee jumps on to a callback from memory, and that returns. The address of a label after the
// call is stored too, as that of a table would be.
START
  HOT_SITE
  ADDRESS A, .Lstored
  v_mov_b64 v[10:11], s[A:A+1]
  v_mov_b32 v2, 0x100008
  global_store_b64 v2, v[10:11], s[2:3]
  ADDRESS A, callback
  v_mov_b64 v[10:11], s[A:A+1]
  v_mov_b32 v2, 0x100000
  global_store_b64 v2, v[10:11], s[2:3]
  s_wait_storecnt 0
  global_load_b64 v[12:13], v2, s[2:3]
  s_wait_loadcnt 0
  v_readfirstlane_b32 s[B], v12
  v_readfirstlane_b32 s[B+1], v13
  s_call_i64 s[LINK:LINK+1], .Lforward
  ds_load_2addr_b32 v[12:13], v0 offset1:9
  s_wait_dscnt 0
.Lstored:
  SHOW 7
  s_endpgm
.Lforward:
  s_set_pc_i64 s[B:B+1]
FINISH
BEGIN_FUNCTION callback
  s_set_pc_i64 s[LINK:LINK+1]
END_CODE callback
