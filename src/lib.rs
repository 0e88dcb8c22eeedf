#![allow(dead_code)]
mod inst;
#[cfg(test)]
#[path = "../tests/support/llvm.rs"]
mod test_llvm;
