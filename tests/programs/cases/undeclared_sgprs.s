// A function between the kernel and the site keeps values just above the declared 32 SGPRs, and the
// site needs a spare one to restore its mask.
START
  s_mov_b32 s20, 0x50003
  s_call_i64 s[28:29], between
  SHOW s20
FINISH

BEGIN_FUNCTION between
  .irp number, 32, 33, 34
    s_mov_b32 s\number, 77
  .endr
  ADDRESS 4, loader
  s_swap_pc_i64 s[30:31], s[4:5]
  .irp number, 32, 33, 34
    SHOW s\number
  .endr
  s_set_pc_i64 s[28:29]
END_CODE between

BEGIN_FUNCTION loader
  s_mov_b32 s16, 0
  tensor_load_to_lds s[16:19], s[20:27]
  s_set_pc_i64 s[30:31]
END_CODE loader
