// The kernel jumps over floats of its own, whose bits are those of s_clause.
START
  ADDRESS A, constants
  INDEX B, 4
  SHOW_WORD_AT A, B, s[B]
  s_branch .Lpast
.type constants,@object
constants: .float -1.045, -1.04
.size constants, 8
.Lpast:
  HOT_SITE
FINISH
