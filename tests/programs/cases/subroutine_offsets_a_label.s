// A subroutine adds the distance between two labels to the address of the first.
START
  ADDRESS A, .Lfirst
  s_cbranch_execz .Lfirst
  s_call_i64 s[LINK:LINK+1], .Ladd
  s_set_pc_i64 s[A:A+1]
.Lfirst:
  HOT_SITE
  SHOW 1
.Lsecond:
  SHOW 2
  s_endpgm
.Ladd:
  s_add_nc_u64 s[A:A+1], s[A:A+1], .Lsecond-.Lfirst
  s_set_pc_i64 s[LINK:LINK+1]
END_CODE k
