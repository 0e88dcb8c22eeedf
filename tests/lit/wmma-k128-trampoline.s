// A site outside loops becomes a branch to the end of its function, which branches back.
// RUN: %build
// RUN: %rewrite(--rule wmma-completion-wait=off)
// RUN: %listing | FileCheck %s
// RUN: llvm-readelf --segments %t.a0 | grep 'LOAD .* R E' | count 1
// The symbol covers the trampoline: 12 bytes, and 8 + 8 + 4 more.
// RUN: llvm-readelf --dyn-syms %t.a0 | grep ' 32 FUNC .* once$'

.include "kernel.inc"

// CHECK-LABEL: <once>:
KERNEL once
  v_wmma_f32_16x16x128_fp8_fp8 v[40:47], v[0:15], v[16:31], v[48:55]
// CHECK-NEXT: s_branch {{.*}} <once+0xc>
// CHECK-NEXT: s_nop 0
// CHECK-NEXT: s_endpgm
// CHECK-NEXT: v_wmma_f32_16x16x64_fp8_fp8 v[40:47], v[0:7], v[16:23], v[48:55]
// CHECK-NEXT: v_wmma_f32_16x16x64_fp8_fp8 v[40:47], v[8:15], v[24:31], v[40:47]
// CHECK-NEXT: s_branch {{.*}} <once+0x8>
// CHECK-COUNT-96: s_code_end
  s_endpgm
END_KERNEL once
