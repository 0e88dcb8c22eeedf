// The kernel seems to run into a local function, to which only a tagged pointer leads.
START
  HOT_SITE
  ADDRESS A, pointer
  v_mov_b32 v6, 0
  global_load_b64 v[4:5], v6, s[A:A+1]
  s_wait_loadcnt 0
  v_and_b32 v4, -4, v4
  v_readfirstlane_b32 s[A], v4
  v_readfirstlane_b32 s[A+1], v5
  s_swap_pc_i64 s[LINK:LINK+1], s[A:A+1]
  s_nop 0
END_CODE k

BEGIN_FUNCTION last
  s_wait_loadcnt_dscnt 0
  s_wait_kmcnt 0
  SHOW 1
  s_endpgm
END_CODE last

.data
.p2align 3
pointer: .quad last + 1
