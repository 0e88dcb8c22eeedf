// Turning all rules on does not remove a debugging halt; naming the rule does.
// RUN: %build
// RUN: %rewrite(--rule all=on)
// RUN: %listing | grep 's_sethalt 1'
// RUN: grep 'warning: .*sethalt-nop' %t.log
// RUN: %rewrite(--rule all=on --rule sethalt-nop=on)
// RUN: %listing | not grep s_sethalt

.include "kernel.inc"

KERNEL halts
  s_sethalt 1
  s_endpgm
END_KERNEL halts
