// The branch to an unreachable block lands on what -fsanitize=function puts before the next function.
START
  ADDRESS A, first
  s_swap_pc_i64 s[LINK:LINK+1], s[A:A+1]
  ADDRESS A, second
  s_swap_pc_i64 s[LINK:LINK+1], s[A:A+1]
  SHOW 2
FINISH

BEGIN_FUNCTION first
  s_wait_loadcnt_dscnt 0
  s_wait_kmcnt 0
  HOT_SITE
  s_cbranch_execz .Lunreachable
  SHOW 1
  s_set_pc_i64 s[LINK:LINK+1]
.Lunreachable:
END_CODE first

.long 0xc105cafe, 0x12345678
BEGIN_FUNCTION second
  s_wait_loadcnt_dscnt 0
  s_wait_kmcnt 0
  s_set_pc_i64 s[LINK:LINK+1]
END_CODE second
