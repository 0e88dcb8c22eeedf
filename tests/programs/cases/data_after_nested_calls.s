// Each callee returns past a word that follows its call. The outer one reads its own word only
// after the inner one has returned in that way.
START
  HOT_SITE
  ADDRESS A, outer
  s_swap_pc_i64 s[LINK:LINK+1], s[A:A+1]
  .long 0xbf851eb8
FINISH

BEGIN_FUNCTION outer
  ADDRESS A, inner
  s_swap_pc_i64 s[B:B+1], s[A:A+1]
  .long 0xbfb00000
  SHOW_WORD_AT LINK, A
  s_add_nc_u64 s[LINK:LINK+1], s[LINK:LINK+1], 4
  s_set_pc_i64 s[LINK:LINK+1]
END_CODE outer

BEGIN_FUNCTION inner
  SHOW_WORD_AT B, A
  s_add_nc_u64 s[B:B+1], s[B:B+1], 4
  s_set_pc_i64 s[B:B+1]
END_CODE inner
