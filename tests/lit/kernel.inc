// Macros that wrap a test's instructions in a kernel or a function.

.macro FUNCTION name
  .text
  .globl \name
  .protected \name
  .type \name,@function
\name:
.endm

.macro END_FUNCTION name
  .size \name, . - \name
.endm

.macro KERNEL name
  .text
  .p2align 8
  FUNCTION \name
.endm

// Closes a kernel and writes its descriptor.
.macro END_KERNEL name, vgprs=64, prefetch_lines=0, preload=0, dynamic_stack=0
  END_FUNCTION \name
  .rodata
  .p2align 6
  .amdhsa_kernel \name
    .amdhsa_next_free_vgpr \vgprs
    .amdhsa_next_free_sgpr 106
    .amdhsa_inst_pref_size \prefetch_lines
    .amdhsa_user_sgpr_kernarg_preload_length \preload
    .amdhsa_uses_dynamic_stack \dynamic_stack
  .end_amdhsa_kernel
  .text
.endm

// Makes SGPRs live up to here, by reading them.
.macro READ_SGPRS first=0, last=105
  .set .Lnumber, \first
  .rept \last - \first + 1
    s_cmp_eq_u32 s[.Lnumber], 0
    .set .Lnumber, .Lnumber + 1
  .endr
.endm

// The same for every scalar register that a replacement could borrow.
.macro READ_ALL_SCALARS
  READ_SGPRS
  s_cmp_eq_u64 vcc, 0
  s_cmp_eq_u32 m0, 0
.endm

// The same for VGPRs of the current bank.
.macro READ_VGPRS first, last
  .set .Lnumber, \first
  .rept \last - \first + 1
    v_cmp_eq_u32 vcc_lo, 0, v[.Lnumber]
    .set .Lnumber, .Lnumber + 1
  .endr
.endm
