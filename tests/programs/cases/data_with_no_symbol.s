// After the last function lie words that read as `s_clause; s_endpgm`. Their address goes through
// a copy and through lanes before it is loaded from.
START
  ADDRESS A, .Lconstants
  s_mov_b64 s[B:B+1], s[A:A+1]
  v_writelane_b32 v8, s[B], 6
  v_writelane_b32 v8, s[B+1], 7
  s_call_i64 s[LINK:LINK+1], helper
  v_readlane_b32 s[A], v8, 6
  v_readlane_b32 s[A+1], v8, 7
  SHOW_WORD_AT A, B
FINISH

BEGIN_FUNCTION helper
  s_mov_b64 s[A:A+1], 0
  HOT_SITE
  s_set_pc_i64 s[LINK:LINK+1]
END_CODE helper
.Lconstants:
  .float -1.04
  s_endpgm
