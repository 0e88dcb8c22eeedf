// The branch is always taken. The floats after it decode, and are read by index.
START
  HOT_SITE
  ADDRESS A, .Ltable
  v_mov_b32 v4, 4
  global_load_b32 v4, v4, s[A:A+1]
  s_wait_loadcnt 0
  SHOW v4
  s_cbranch_execnz .Lafter
.Ltable:
  .float 1.0, 0.5, 0.25
.Lafter:
FINISH
