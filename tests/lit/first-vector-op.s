// One warning covers the object, and the entry prefix removes its cause.
// RUN: %build
// RUN: %rewrite()
// RUN: grep -c 'warning: .*first vector ALU instruction' %t.log | grep -x 1
// RUN: %rewrite(--entry-trampolines)
// RUN: not grep warning %t.log

.include "kernel.inc"

KERNEL one
  v_mov_b32 v0, 0
  s_endpgm
END_KERNEL one

KERNEL two
  v_mov_b32 v0, 0
  s_endpgm
END_KERNEL two
