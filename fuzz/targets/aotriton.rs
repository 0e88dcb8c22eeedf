//! The directory of AOTriton's kernel files.

#![no_main]

libfuzzer_sys::fuzz_target!(|data: &[u8]| hotswap_fuzz::aotriton(data));
