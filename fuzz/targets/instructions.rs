//! Any bytes as a kernel's code.

#![no_main]

libfuzzer_sys::fuzz_target!(|data: &[u8]| hotswap_fuzz::instructions(data));
