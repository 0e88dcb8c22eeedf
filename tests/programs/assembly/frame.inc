// The frame of an assembly program: the kernel k(buffer, argument), which shows values by storing
// them. s0 holds the argument, s[2:3] the next place in the buffer, and v0 and v1 belong to SHOW.

.macro BEGIN_KERNEL
  .text
  .globl k
  .p2align 8
  .type k,@function
k:
  s_load_b64 s[2:3], s[0:1], 0
  s_load_b32 s4, s[0:1], 8
  s_wait_kmcnt 0
  s_mov_b32 s0, s4
.endm

.macro BEGIN_FUNCTION name
  .text
  .p2align 2
  .type \name,@function
\name:
.endm

.macro END_CODE name
  .size \name, . - \name
.endm

// It works in any bank mode that is the same for all operands.
.macro SHOW value:vararg
  v_mov_b32 v1, \value
  v_mbcnt_lo_u32_b32 v0, -1, 0
  global_store_b32 v0, v1, s[2:3] scale_offset
  s_wait_xcnt 0
  s_add_nc_u64 s[2:3], s[2:3], 128
.endm

.macro SHOW_WORD_AT pair, into, offset=0
  s_load_b32 s[\into], s[\pair:\pair+1], \offset
  s_wait_kmcnt 0
  SHOW s[\into]
.endm

.macro ADDRESS pair, label
  s_get_pc_i64 s[\pair:\pair+1]
  s_add_nc_u64 s[\pair:\pair+1], s[\pair:\pair+1], \label@rel64+4
.endm

// Harmless instructions. The default is more than a branch can cross.
.macro FILLER words=33000
  .fill \words, 4, 0x7e060280 // v_mov_b32 v3, 0
.endm
