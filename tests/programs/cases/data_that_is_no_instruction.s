// The kernel jumps over a constant of its own, which is no instruction. Read as one, it would take
// in half of the next.
START
  ADDRESS A, constants
  INDEX B, 4
  SHOW_WORD_AT A, B, s[B]
  s_branch .Lpast
.type constants,@object
constants: .long 0xffffffff, 0xba000001
.size constants, 8
.Lpast:
  ds_load_2addr_b32 v[12:13], v0 offset1:9
  HOT_SITE
FINISH
