// The inner subroutine makes the outer one return further on.
START
  s_call_i64 s[LINK:LINK+1], .Louter
.Lfirst:
  HOT_SITE
  SHOW 1
.Lsecond:
  SHOW 2
  s_endpgm
.Louter:
  s_mov_b64 s[A:A+1], s[LINK:LINK+1]
  s_call_i64 s[LINK:LINK+1], .Linner
  s_set_pc_i64 s[A:A+1]
.Linner:
  s_add_nc_u64 s[A:A+1], s[A:A+1], .Lsecond-.Lfirst
  s_set_pc_i64 s[LINK:LINK+1]
END_CODE k
