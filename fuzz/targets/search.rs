//! Code objects, escaped ones and bitcode among other bytes.

#![no_main]

libfuzzer_sys::fuzz_target!(|data: &[u8]| hotswap_fuzz::search(data));
