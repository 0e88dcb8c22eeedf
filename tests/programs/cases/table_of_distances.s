// Only a table of distances in .rodata leads to two functions, which have no symbols.
START
  ADDRESS A, distances
  INDEX B, 8
  s_load_b64 s[B:B+1], s[A:A+1], s[B]
  s_wait_kmcnt 0
  s_add_nc_u64 s[A:A+1], s[A:A+1], s[B:B+1]
  s_swap_pc_i64 s[LINK:LINK+1], s[A:A+1]
  HOT_SITE
FINISH

.irp number, 1, 2
.Lfunction\number:
  HOT_SITE
  SHOW \number
  s_set_pc_i64 s[LINK:LINK+1]
.endr

.rodata
.p2align 3
distances: .quad .Lfunction1-distances, .Lfunction2-distances
