// A switch whose table of distances lies in the code, just before its cases.
START
  ADDRESS A, distances
  INDEX B, 4
  s_load_b32 s[B], s[A:A+1], s[B]
  s_wait_kmcnt 0
  s_add_co_u32 s[A], s[A], s[B]
  s_add_co_ci_u32 s[A+1], s[A+1], 0
  s_set_pc_i64 s[A:A+1]
.if IS_INDEX_UNKNOWN
  .type distances,@object
  .size distances, 8
.endif
distances: .long .Lfirst-distances, .Lsecond-distances
.Lfirst:
  HOT_SITE
  SHOW 1
.Lsecond:
  HOT_SITE
  SHOW 2
FINISH
