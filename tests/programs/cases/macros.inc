// A case uses the SGPR pairs A and B, and LINK for a return address. Its argument is 1.

// A site that must grow, in a loop, which is a reason to move its function.
.macro HOT_SITE
  s_mov_b32 s100, 2
.Lagain\@:
  v_mov_b32 v10, 0
  ds_store_2addr_b32 v10, v10, v10 offset1:5
  ds_load_2addr_b32 v[12:13], v10 offset1:5
  s_sub_co_u32 s100, s100, 1
  s_cmp_lg_u32 s100, 0
  s_cbranch_scc1 .Lagain\@
  s_wait_dscnt 0
.endm

// Sets an SGPR to `value`, in a way that the variation may hide from the rewriter.
.macro INDEX into, value
  .if IS_INDEX_UNKNOWN
    s_and_b32 s[\into], s0, 1
    s_mul_i32 s[\into], s[\into], \value
  .else
    s_mov_b32 s[\into], \value
  .endif
.endm

.macro START
  BEGIN_KERNEL
  .if IS_LARGE
    FILLER
  .endif
.endm

.macro FINISH
  s_endpgm
  END_CODE k
.endm
