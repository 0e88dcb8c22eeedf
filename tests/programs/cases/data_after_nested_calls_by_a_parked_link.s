// As `data_after_nested_calls.s`, with the outer return address in VGPR lanes during the inner call.
START
  HOT_SITE
  ADDRESS A, outer
  s_swap_pc_i64 s[LINK:LINK+1], s[A:A+1]
  .long 0xbf851eb8
FINISH

BEGIN_FUNCTION outer
  v_writelane_b32 v5, s[LINK], 0
  v_writelane_b32 v5, s[LINK+1], 1
  s_mov_b64 s[LINK:LINK+1], 0
  ADDRESS A, inner
  s_swap_pc_i64 s[B:B+1], s[A:A+1]
  .long 0xbfb00000
  v_readlane_b32 s[LINK], v5, 0
  v_readlane_b32 s[LINK+1], v5, 1
  SHOW_WORD_AT LINK, A
  s_add_nc_u64 s[LINK:LINK+1], s[LINK:LINK+1], 4
  s_set_pc_i64 s[LINK:LINK+1]
END_CODE outer

BEGIN_FUNCTION inner
  SHOW_WORD_AT B, A
  s_add_nc_u64 s[B:B+1], s[B:B+1], 4
  s_set_pc_i64 s[B:B+1]
END_CODE inner
