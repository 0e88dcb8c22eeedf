// A compiler leaves an unreachable block empty, so the branch to it aims past the last instruction.
START
  HOT_SITE
  INDEX A, 3
  s_cmp_eq_u32 s[A], 7
  s_cbranch_scc1 .Lunreachable
  SHOW 1
  s_endpgm
.Lunreachable:
END_CODE k
