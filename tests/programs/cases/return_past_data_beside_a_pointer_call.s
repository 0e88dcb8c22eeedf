// `skipper` returns past a word, and its address is stored. The call in `relay` goes through memory,
// so it seems able to enter `skipper` too, with its own return address in the pair that that one uses.
.section .data.rel.ro,"aw"
.p2align 3
.Lpointer: .quad skipper

START
  HOT_SITE
  ADDRESS A, relay
  s_swap_pc_i64 s[LINK:LINK+1], s[A:A+1]
  ADDRESS A, .Lpointer
  s_load_b64 s[A:A+1], s[A:A+1], 0
  s_wait_kmcnt 0
  s_swap_pc_i64 s[B:B+1], s[A:A+1]
  .long 0xbf851eb8
FINISH

BEGIN_FUNCTION relay
  s_mov_b64 s[B:B+1], s[LINK:LINK+1]
  ADDRESS A, leaf
  v_mov_b64 v[10:11], s[A:A+1]
  v_mov_b32 v2, 0x100000
  global_store_b64 v2, v[10:11], s[2:3]
  s_wait_storecnt 0
  global_load_b64 v[12:13], v2, s[2:3]
  s_wait_loadcnt 0
  v_readfirstlane_b32 s[A], v12
  v_readfirstlane_b32 s[A+1], v13
  s_swap_pc_i64 s[LINK:LINK+1], s[A:A+1]
  s_set_pc_i64 s[B:B+1]
END_CODE relay

BEGIN_FUNCTION leaf
  s_set_pc_i64 s[LINK:LINK+1]
END_CODE leaf

BEGIN_FUNCTION skipper
  SHOW_WORD_AT B, A
  s_add_nc_u64 s[B:B+1], s[B:B+1], 4
  s_set_pc_i64 s[B:B+1]
END_CODE skipper
