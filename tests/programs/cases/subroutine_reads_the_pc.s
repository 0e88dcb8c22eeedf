// A subroutine hands back its return address, from which the caller finds its data.
START
  s_call_i64 s[LINK:LINK+1], .Lthunk
.Lback:
  s_add_nc_u64 s[A:A+1], s[A:A+1], .Lword-.Lback
  SHOW_WORD_AT A, B
  HOT_SITE
  s_endpgm
.Lthunk:
  s_mov_b64 s[A:A+1], s[LINK:LINK+1]
  s_set_pc_i64 s[LINK:LINK+1]
END_CODE k
.Lword:
  .long 0x12345678
