// A call to the next instruction is one way to learn the PC.
START
  s_call_i64 s[A:A+1], .Lnext
.Lnext:
  s_add_nc_u64 s[A:A+1], s[A:A+1], words@rel64+4
  INDEX B, 4
  SHOW_WORD_AT A, B, s[B]
  HOT_SITE
FINISH

.rodata
.p2align 2
words: .long 0, 0x12345678
