// The vector unit adds a distance from a table, and the sum is stored and loaded before the call.
START
  ADDRESS A, distances
  INDEX B, 4
  v_mov_b32 v4, s[B]
  global_load_b32 v4, v4, s[A:A+1]
  s_wait_loadcnt 0
  v_mov_b32 v5, 0
  v_add_nc_u64 v[4:5], s[A:A+1], v[4:5]
  v_mov_b32 v6, 0x200000
  global_store_b64 v6, v[4:5], s[2:3]
  s_wait_storecnt 0
  global_load_b64 v[4:5], v6, s[2:3]
  s_wait_loadcnt 0
  v_readfirstlane_b32 s[A], v4
  v_readfirstlane_b32 s[A+1], v5
  s_swap_pc_i64 s[LINK:LINK+1], s[A:A+1]
  HOT_SITE
FINISH

.irp number, 1, 2
BEGIN_FUNCTION function\number
  HOT_SITE
  SHOW \number
  s_set_pc_i64 s[LINK:LINK+1]
END_CODE function\number
.endr

.rodata
.p2align 2
distances: .long function1-distances, function2-distances
