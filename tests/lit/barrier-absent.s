// Plain signals are left alone, and so is a healthy barrier whose answer is read.
// RUN: %build
// RUN: %rewrite()
// RUN: cmp %t.co %t.a0

.include "kernel.inc"

KERNEL plain
  s_barrier_signal -1
  s_barrier_wait -1
  s_endpgm
END_KERNEL plain

KERNEL answer_is_read
  s_barrier_signal_isfirst -1
  s_barrier_wait -1
  s_cselect_b32 s2, 1, 0
  s_endpgm
END_KERNEL answer_is_read

// The second signal may leave SCC as the first one set it.
KERNEL read_past_another
  s_barrier_signal_isfirst -1
  s_barrier_signal_isfirst 2
  s_mov_b32 s2, src_scc
  s_endpgm
END_KERNEL read_past_another
